"""Tests with other people's clients: the official MCP and A2A SDKs, a browser and schemathesis."""

import os
import subprocess
from pathlib import Path

import httpx
import pytest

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
    return {}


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
