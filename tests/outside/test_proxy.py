"""The board behind nginx, and a real ntfy server behind it too, both over TLS on loopback."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from browsers import escalated, send, sign_in, unfold

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr notice; events {}
http {
    access_log off; ssl_certificate site.pem; ssl_certificate_key site.key;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d ssl http2;
        location / { proxy_pass %s; proxy_set_header Host $http_host; }
    }
    server { listen 127.0.0.1:%d ssl; location / { proxy_pass http://127.0.0.1:%d; } }
}
"""


@pytest.fixture
def ports():
    with ExitStack() as stack:
        bound = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        board, chat, ntfy = (listener.getsockname()[1] for listener in bound)
    return SimpleNamespace(board=board, chat=chat, ntfy=ntfy)


@pytest.fixture
def folder(tmp_path_factory):
    """Has a certificate for 127.0.0.1, and the authority that signed it."""
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2"
    site = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for name, rest in [("ca", ""), ("site", site)]:
        command = f"{request} -subj /CN={name} -keyout {name}.key -out {name}.pem {rest}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def variables(ports, folder):
    return {
        "TASKLEDGER_PUBLIC_URL": f"https://127.0.0.1:{ports.board}/",
        "TASKLEDGER_WEBHOOK_ALLOW": "127.0.0.0/8",
        "SSL_CERT_FILE": str(folder / "ca.pem"),
    }


@pytest.fixture
def ntfy(admin, ports, folder):
    """Starts both servers, and gives ntfy's own address."""
    (folder / "nginx.conf").write_text(NGINX % (ports.board, admin.url, ports.chat, ports.ntfy))
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    servers = [
        ([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], "RLIMIT_NOFILE"),
        ([shutil.which("ntfy"), "serve", "--listen-http", f"127.0.0.1:{ports.ntfy}"], "Listening"),
    ]
    with ExitStack() as stack:
        for command, ready in servers:
            server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={}))
            stack.callback(server.terminate)
            assert any(ready in line for line in server.stderr), f"{command[0]} did not start"
        transport = httpx.HTTPTransport(retries=5)
        with httpx.Client(base_url=f"http://127.0.0.1:{ports.ntfy}", transport=transport, timeout=30) as client:
            yield client


def test_a_message_over_tls_leads_through_the_sign_in_to_a_live_task(browser, admin, frontend, ports, ntfy):
    wanted = {"format": "ntfy", "role": "admin"}
    misnamed = admin.call("POST", "/subscriptions", wanted | {"url": f"https://localhost:{ports.chat}/ledger"})
    assert "certificate" in admin.call("POST", f"/subscriptions/{misnamed['id']}/test")["error"]
    admin.call("POST", "/subscriptions", wanted | {"url": f"https://127.0.0.1:{ports.chat}/ledger"})
    with ntfy.stream("GET", "/ledger/json") as stream:
        events = map(json.loads, stream.iter_lines())
        assert next(events)["event"] == "open"
        escalated(frontend, "t")
        told = next(events)
    assert "Escalated: 修复导出\nWhy: Stuck" in told["message"]

    context = browser.new_context(ignore_https_errors=True)
    page = context.new_page()
    page.goto(told["click"])
    sign_in(page, admin)
    expect(page).to_have_url(f"https://127.0.0.1:{ports.board}/board/tasks/t")
    assert [(cookie["secure"], cookie["httpOnly"]) for cookie in context.cookies()] == [(True, True)]
    send(unfold(page, "Resume"))
    expect(page.locator(".title .state")).to_have_text("Offered")
    frontend.send("t", "cancel", reason="No")
    expect(page.locator(".title .state")).to_have_text("Canceled")
    expect(page.locator("#offline")).to_be_hidden()
    context.clear_cookies()
    page.goto(admin.call("POST", "/login-links")["url"])
    expect(page.get_by_role("heading", name="Needs you")).to_be_visible()
    context.close()
