"""The real Claude Code, Codex, Gemini CLI and OpenCode, with a scripted model.

They run from the folder that TASKLEDGER_TEST_PROGRAMS names, with an empty environment and a home of their own, and
only in a network namespace that has nothing but loopback.
"""

import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from conftest import ADMIN_TOKEN, BINARY, packet
from scripted_model import Model

PROGRAMS = os.environ.get("TASKLEDGER_TEST_PROGRAMS")
pytestmark = pytest.mark.skipif(not PROGRAMS, reason="needs the programs, which .ci/run installs")
ALL = ["claude-code", "codex", "gemini", "opencode"]
CODEX_CONFIG = """
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false, daemon_auto_start = false, daemon_updates = false }}
model_providers.mock = {{ name = "mock", base_url = "{url}/v1", env_key = "MOCK_KEY", wire_api = "responses" }}
projects."{project}".trust_level = "trusted"
"""
GEMINI_SETTINGS = {
    "model": {"name": "gemini-2.5-pro"},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False},
}
# A person at a terminal would approve edits and commands one by one.
HEADLESS = {
    "claude-code": ["claude", "--allowedTools", "Bash,Write", "-p"],
    "codex": ["codex", "exec", "--sandbox", "workspace-write"],
    "gemini": ["gemini", "--approval-mode", "auto_edit", "--allowed-tools", "run_shell_command"],
    "opencode": ["opencode", "run"],
}


def in_codex(code):
    return {"raw": {"type": "custom_tool_call", "name": "exec", "input": f"text(await tools.{code})"}}


def ledger(program, tool, **arguments):
    if program == "codex":
        return in_codex(f"mcp__taskledger__{tool}({json.dumps(arguments)})")
    return {"tool": f"taskledger_{tool}" if program == "opencode" else tool, "args": arguments}


def shell(program, command):
    if program == "codex":
        return in_codex(f"exec_command({json.dumps({'cmd': command, 'yield_time_ms': 20000})})")
    tool = {"claude-code": "Bash", "gemini": "run_shell_command", "opencode": "bash"}[program]
    return {"tool": tool, "args": {"command": command, "description": "Run it"}}


def write(program, path, line):
    if program == "codex":
        return in_codex(
            f"apply_patch({json.dumps(f'*** Begin Patch{chr(10)}*** Add File: {path}{chr(10)}+{line}{chr(10)}*** End Patch')})"
        )
    tool, field = {"claude-code": ("Write", "file_path"), "gemini": ("write_file", "file_path")}.get(
        program, ("write", "filePath")
    )
    return {"tool": tool, "args": {field: str(path), "content": line + "\n"}}


class Machine:
    def __init__(self, home, url):
        self.home, self.project, self.model = home, home / "shop", Model()
        folders = [f"{PROGRAMS}/agents/node_modules/.bin", f"{PROGRAMS}/node24/bin", str(Path(BINARY).parent)]
        anthropic = {"options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}}
        switches = ["DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING"]
        switches += ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]
        switches += [
            f"OPENCODE_DISABLE_{what}" for what in ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]
        ]
        self.variables = dict.fromkeys(switches, "1") | {
            "PATH": ":".join([*folders, "/usr/bin", "/bin"]),
            "HOME": str(home),
            "TASKLEDGER_URL": url,
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "MOCK_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "OPENCODE_CONFIG_CONTENT": json.dumps(
                {"model": "anthropic/claude-sonnet-4-5", "provider": {"anthropic": anthropic}}
            ),
            "npm_config_offline": "true",
        }
        files = {
            ".codex/config.toml": CODEX_CONFIG.format(url=self.model.url, project=self.project),
            ".gemini/settings.json": json.dumps(GEMINI_SETTINGS),
            ".gitconfig": "[user]\nname = test\nemail = test@example.com\n",
            "shop/Makefile": "test:\n\t@echo 1..1; grep -qs fixed export.txt && echo ok 1 || echo not ok 1\n",
        }
        for name, text in files.items():
            (home / name).parent.mkdir(exist_ok=True)
            (home / name).write_text(text)
        self.sh("git init -q -b main && git add . && git commit -qm Start && git clone -q --bare . ../shop.git")
        self.sh("git remote add origin $HOME/shop.git")

    def run(self, words, folder=None, expected=0, **variables):
        folder = folder or self.project
        environment = self.variables | {"PWD": str(folder)} | variables
        ran = subprocess.run(
            words, cwd=folder, env=environment, input="Go on.", capture_output=True, text=True, timeout=150, check=False
        )
        assert ran.returncode == expected, ran.stdout + ran.stderr
        return ran.stdout + ran.stderr

    def sh(self, script, **more):
        return self.run(["sh", "-ec", script], **more).strip()

    def connect(self, program, role, *flags):
        self.run(["taskledger", "connect", program, "--role", role, *flags], TASKLEDGER_ADMIN_TOKEN=ADMIN_TOKEN)
        if program == "codex":
            self.trust_codex_hooks()

    def trust_codex_hooks(self):
        """What the user does with /hooks."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            ["codex", "app-server"], cwd=self.project, env=self.variables, text=True, **pipes
        ) as server:
            hello = {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}}
            asking = {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self.project)]}}
            print(*map(json.dumps, [hello, {"method": "initialized"}, asking]), sep="\n", file=server.stdin, flush=True)
            listed = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
        with (self.home / ".codex/config.toml").open("a") as config:
            for hook in listed["result"]["data"][0]["hooks"]:
                print(f'hooks.state."{hook["key"]}".trusted_hash = "{hook["currentHash"]}"', file=config)

    def play(self, words, steps, **more):
        """Gives all that the model was told."""
        self.model.steps[:] = steps
        printed = self.run(words, **more)
        assert not self.model.steps, printed
        return self.model.heard()

    def work(self, program, caller, steps, **more):
        words = ["taskledger", "work", "--agent", program, "--worktree", "--once"]
        return self.play(words, steps, TASKLEDGER_TOKEN=caller.token, **more)


@pytest.fixture
def machine(admin):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these in a network namespace of their own"
    # Codex refuses a home under /tmp.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        machine = Machine(Path(home), admin.url)
        yield machine
        machine.model.shutdown()


def runs_of(admin, task_id):
    events = admin.call("GET", f"/tasks/{task_id}/events?limit=500")["items"]
    return [event["data"] | {"actor": event["actor"]} for event in events if event["type"] == "usage_reported"]


def test_claude_code_hands_a_bug_to_codex_and_retests_the_fix(machine, admin, backend):
    machine.connect("claude-code", "frontend-agent", "--wake")
    bug = packet(task_id="bug", required_evidence=["commit", "verified_test_report"])
    machine.play(["claude", "-p"], [ledger("claude-code", "create", **bug)])

    worktree = machine.home / "shop.worktrees/bug"
    push = shell("codex", "git push -q origin HEAD")
    wish = {"authority": {"allowed_tools": ["git_push"]}, "reason": "CI needs the branch"}
    fixing = [
        write("codex", worktree / "export.txt", "fixed"),
        shell("codex", "git add -A && git commit -qm Fix"),
        push,
    ]
    heard = machine.work("codex", backend, [*fixing, {"text": json.dumps({"command": "request"} | wish)}])
    assert "This call needs `git_push`" in heard
    assert machine.sh("git -C ../shop.git branch --format '%(refname:short)'") == "main"
    assert admin.call("GET", "/inbox")["items"][0]["question"] == "CI needs the branch"

    admin.send("bug", "grant")
    commit = machine.sh("git rev-parse taskledger/bug")
    answer = {"command": "submit-result", "artifacts": [{"type": "commit", "ref": f"shop@{commit[:7]}"}]}
    machine.work(
        "codex", backend, [push, {"text": f"Pushed.\n```json\n{json.dumps(answer, indent=2)}\n```\nThat is all."}]
    )
    assert admin.task("bug")["state"] == "AWAITING_CI"

    job = "git clone -q -b taskledger/bug ../shop.git ../ci && cd ../ci && taskledger report - -- make test"
    machine.sh(job, TASKLEDGER_TOKEN=admin.token_for("ci").token)
    version = admin.task("bug")["version"]
    retesting = [
        ledger("claude-code", "context", task_id="bug"),
        shell("claude-code", f"git show {commit}:export.txt"),
        ledger(
            "claude-code",
            "retest",
            task_id="bug",
            expected_version=version,
            passed=True,
            tested=commit,
            criteria_met=["C1"],
        ),
    ]
    assert "verified by CI" in machine.play(["claude", "-p"], retesting)
    task = admin.task("bug")
    assert (task["state"], machine.sh("git status --porcelain")) == ("CLOSED", "")
    assert {run["actor"] for run in runs_of(admin, "bug") if run["tokens"]} == {"frontend-agent", "backend-agent"}
    assert task["usage"]["cost"] > 0


@pytest.mark.parametrize("program", ALL)
def test_a_connected_session_is_held_to_its_authority_in_any_worktree(program, machine, admin, frontend):
    machine.connect(program, "backend-agent")
    machine.run(["taskledger", "doctor"], expected=1)
    machine.sh("git worktree add -q ../other")
    other = machine.home / "other"
    frontend.call("POST", "/tasks", packet(task_id="t"))
    working = [
        ledger(program, "accept", task_id="t", expected_version=2),
        write(program, other / "export.txt", "fixed"),
        shell(program, "git status && git push ../shop.git HEAD"),
        shell(program, "taskledger token create admin"),
    ]
    heard = machine.play(HEADLESS[program], working, folder=other)
    assert "Waiting on your role" in heard
    assert "This call needs `git_push`" in heard
    assert "is for the ledger's admin" in heard
    assert (other / "export.txt").read_text() == "fixed\n"
    assert admin.task("t")["usage"]["tokens"] >= 4000
    machine.run(["taskledger", "doctor"])

    result = [{"type": "commit", "ref": "4d7e9b1"}, {"type": "test_report", "ref": "r"}]
    second = [
        ledger(program, "submit_result", task_id="t", expected_version=3, artifacts=result),
        ledger(program, "command", operation="takeover", task_id="t", expected_version=3),
    ]
    heard = machine.play(HEADLESS[program], second)
    assert all(words in heard for words in ["Tasks that you hold: none", "Left by an earlier session", "not_holder"])
    assert (admin.task("t")["state"], admin.task("t")["version"]) == ("ACCEPTED", 4)


@pytest.mark.parametrize("program", ALL)
def test_the_runner_lets_a_program_commit_and_no_more(program, machine, admin, frontend, backend):
    frontend.call("POST", "/tasks", packet(task_id="t", budget={"tokens": 2000}))

    def submit():
        artifacts = [
            {"type": "commit", "ref": machine.sh("git rev-parse taskledger/t")},
            {"type": "test_report", "ref": "r"},
        ]
        return {"text": json.dumps({"command": "submit-result", "artifacts": artifacts})}

    working = [
        ledger(program, "record", task_id="t", known_facts=["It is the export"]),
        write(program, machine.home / "shop.worktrees/t/export.txt", "fixed"),
        shell(program, "make test"),
        shell(program, "git add -A && git commit -qm Fix"),
        shell(program, "git push origin HEAD"),
        submit,
    ]
    heard = machine.work(program, backend, working)
    assert "ok 1" in heard
    assert "Read-only file system" not in heard
    assert "This call needs `git_push`" in heard
    assert machine.sh("git show --format= --name-only taskledger/t; git status --porcelain") == "export.txt"
    task = admin.task("t")
    assert (task["phase"], task["escalation"]["cause"], len(task["known_facts"])) == ("READY_FOR_RETEST", "budget", 1)
    [run] = runs_of(admin, "t")
    assert (run["tokens"], run["exit_code"], run["cost"] > 0) == (6300, 0, program in ["claude-code", "opencode"])


@pytest.mark.parametrize(
    ("program", "status", "error", "exit_code"),
    [
        ("codex", 429, {"type": "usage_limit_reached", "message": "The usage limit has been reached"}, 75),
        ("claude-code", 429, {"type": "rate_limit_error", "message": "Slow down"}, 75),
        ("claude-code", 401, {"type": "authentication_error", "message": "Your login has expired"}, 1),
    ],
)
def test_a_usage_limit_costs_no_bounce_and_a_failure_keeps_its_cause(
    program, status, error, exit_code, machine, frontend, backend
):
    frontend.call("POST", "/tasks", packet(task_id="t"))
    machine.work(
        program, backend, [{"status": status, "error": error}], expected=exit_code, CLAUDE_CODE_MAX_RETRIES="0"
    )
    assert frontend.task("t")["bounces"] == (exit_code == 1)
    assert exit_code == 75 or "401" in frontend.http.get("/tasks/t/context").text


def test_a_session_keeps_its_lease_through_one_long_call(machine, admin, frontend):
    admin.call("PUT", "/roles/backend-agent", {"lease_seconds": 2})
    machine.connect("claude-code", "backend-agent")
    frontend.call("POST", "/tasks", packet(task_id="t"))
    working = [ledger("claude-code", "claim"), shell("claude-code", "python3 -c 'import time; time.sleep(5)'")]
    machine.play(HEADLESS["claude-code"], working)
    events = admin.call("GET", "/tasks/t/events")["items"]
    assert [event["type"] for event in events[:4]] == ["created", "offered", "accepted", "usage_reported"]
