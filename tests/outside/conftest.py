"""Tests with other people's clients: the official MCP and A2A SDKs, browsers, a TLS proxy, ntfy and schemathesis."""

import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
BINARY = os.environ.get("TASKLEDGER_BINARY", str(ROOT / "target/debug/taskledger"))
ADMIN_TOKEN = "the-admin-token-of-the-tests"
RESULT = {"artifacts": [{"type": "commit", "ref": "git://backend@4d7e9b1"}, {"type": "test_report", "ref": "ci://1"}]}


def packet(**extra):
    base = {"goal": "修复导出", "to_role": "backend-agent", "acceptance": ["It is fast"], "next_required": "A fix"}
    return base | extra


class Caller:
    def __init__(self, url, token):
        self.url, self.token = url, token
        self.headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=url, headers=self.headers, trust_env=False, timeout=60)

    def call(self, method, path, body=None):
        response = self.http.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json()

    def task(self, task_id):
        return self.call("GET", f"/tasks/{task_id}")

    def send(self, task_id, command, **body):
        version = self.task(task_id)["version"]
        return self.call("POST", f"/tasks/{task_id}/{command}", {"expected_version": version} | body)

    def token_for(self, role):
        return Caller(self.url, self.call("POST", "/tokens", {"role": role})["token"])


@pytest.fixture
def variables():
    """What the server is started with. A test module can give its own."""
    return {"TASKLEDGER_WEBHOOK_ALLOW": "127.0.0.0/8", "TASKLEDGER_RETRY_SECONDS": "0"}


@pytest.fixture
def admin(tmp_path, variables):
    """A fresh ledger with the frontend and backend team."""
    command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--admin-token", ADMIN_TOKEN, "--data-dir", tmp_path]
    environment = {"PATH": os.environ["PATH"], "TASKLEDGER_LOG": "warn"} | variables
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            caller = Caller(server.stdout.readline().split()[-1], ADMIN_TOKEN)
            team = (ROOT / "examples/teams/frontend-backend.yaml").read_bytes()
            caller.http.put("/roles", content=team).raise_for_status()
            yield caller
        finally:
            server.terminate()


@pytest.fixture
def frontend(admin):
    return admin.token_for("frontend-agent")


@pytest.fixture
def backend(admin):
    return admin.token_for("backend-agent")


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright, request):
    """Chromium, unless a test asks for Firefox. Both are the system's own."""
    if getattr(request, "param", "chromium") == "firefox":
        launched = playwright.firefox.launch(channel="moz-firefox", executable_path=shutil.which("firefox-esr"))
    else:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
        launched = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
    yield launched
    launched.close()


@pytest.fixture
def page(admin, browser):
    """A page signed in as the admin. A script error or a breach of the content policy fails the test."""
    faults = []
    context = browser.new_context(base_url=admin.url)
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.goto(admin.call("POST", "/login-links")["path"])
    expect(page.get_by_role("heading", name="Needs you")).to_be_visible()
    yield page
    context.close()
    assert not faults
