"""The package in clients/python, as installed, and its examples on their real libraries."""

import asyncio
import http.server
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from taskledger_client import AsyncLedger, Interrupted, Ledger, Refused, TaskLost, Unreachable

from conftest import RESULT, ROOT, packet
from scripted_model import Model

PACKAGE = ROOT / "clients/python"


@pytest.fixture
def sender(frontend):
    with Ledger(frontend.url, frontend.token) as ledger:
        yield ledger


@pytest.fixture
def worker(backend):
    with Ledger(backend.url, backend.token) as ledger:
        yield ledger


def shorten_lease(admin, seconds):
    admin.call("PUT", "/roles/backend-agent", {"lease_seconds": seconds})


def start(caller, folder, *arguments, **variables):
    variables |= {"PATH": os.environ["PATH"], "TASKLEDGER_URL": caller.url, "TASKLEDGER_TOKEN": caller.token}
    return subprocess.Popen([sys.executable, *arguments], cwd=folder, env=variables)


def test_the_readmes_two_programs_close_a_task(admin, tmp_path):
    admin.http.put("/roles", content=(ROOT / "examples/teams/coding.yaml").read_bytes()).raise_for_status()
    programs = re.findall(r"```python\n(.*?)```", (PACKAGE / "README.md").read_text(), re.DOTALL)
    callers = [admin.token_for("coder"), admin.token_for("reviewer")]
    running = [start(caller, tmp_path, "-c", program) for caller, program in zip(callers, programs, strict=True)]
    assert [program.wait(60) for program in running] == [0, 0]
    assert admin.task("export-1")["state"] == "CLOSED"


def test_a_question_and_a_failed_retest_come_back_to_the_same_programs(sender, worker):
    def work():
        with worker.claim() as task:
            assert task.ask("Which tenant?") == "4471"
            task.submit(RESULT["artifacts"], "First")
        with worker.claim() as task:
            assert "Still slow" in task.context()
            task.submit(RESULT["artifacts"], "Second")

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        sender.handoff(**packet(task_id="t"))
        handoff = sender.handoff(**packet(task_id="t"))
        with pytest.raises(Interrupted, match="Which tenant"):
            handoff.result(30)
        handoff.answer("4471")
        assert handoff.result(30)["summary"] == "First"
        handoff.retest(False, reason="Still slow")
        assert handoff.result(30)["summary"] == "Second"
        working.result()
    with pytest.raises(Refused) as refusal:
        sender.handoff(**packet(task_id="t", goal="Another"))
    assert refusal.value.code == "task_exists"


def test_a_worker_is_told_of_a_change_and_gives_back_what_it_does_not_finish(frontend, sender, worker):
    with pytest.raises(TimeoutError), worker.claim(timeout=0):
        pass
    handoff = sender.handoff(**packet(task_id="t"))
    with pytest.raises(TimeoutError):
        handoff.result(0.1)
    with pytest.raises(Refused) as refusal, worker.claim() as task:
        frontend.send("t", "amend", add_acceptance=["It is safe"])
        task.submit(RESULT["artifacts"])
    assert (refusal.value.code, frontend.task("t")["holder"]) == ("version_conflict", None)
    with pytest.raises(KeyboardInterrupt), worker.claim():
        raise KeyboardInterrupt
    assert frontend.task("t")["holder"] is None


def test_a_slow_worker_keeps_its_lease_and_stops_when_its_task_is_canceled(admin, frontend, backend, worker):
    shorten_lease(admin, 2)
    frontend.call("POST", "/tasks", packet(task_id="t"))
    lost = threading.Event()
    with pytest.raises(TaskLost, match="CANCELED"), worker.claim(on_lost=lost.set) as task:
        task.send("block", reason="Wait")
        task.send("resume")
        assert backend.http.post("/claim?wait=4").status_code == 204
        frontend.send("t", "cancel", reason="Not needed")
        assert lost.wait(10)
        task.record(known_facts=["Too late"])


def test_an_async_block_is_canceled_when_its_task_is_lost(admin, frontend, backend):
    async def work():
        async with AsyncLedger(frontend.url, frontend.token) as sender, AsyncLedger(backend.url, backend.token) as own:
            handoff = await sender.handoff(**packet(task_id="t"))
            with pytest.raises(TaskLost, match="escalated"):
                async with own.claim():
                    frontend.send("t", "escalate", reason="Wait")
                    await asyncio.sleep(30)
            admin.send("t", "cancel", reason="No")
            with pytest.raises(Interrupted, match="CANCELED"):
                await handoff.result()

    asyncio.run(work())


def test_claims_in_one_program_each_get_a_task_of_their_own(backend, sender, worker):
    def work(_):
        with worker.claim(timeout=20) as task:
            task.submit(RESULT["artifacts"])
            return task.id

    declined = sender.handoff(**packet(task_id="declined"))
    backend.send("declined", "decline", reason="Not mine")
    with pytest.raises(Interrupted, match="was declined: Not mine"):
        declined.result()
    with ThreadPoolExecutor(6) as pool:
        worked = pool.map(work, range(18))
        offered = [sender.handoff(**packet()).id for _ in range(18)]
        assert sorted(worked) == sorted(offered)


def test_a_write_whose_reply_is_lost_is_stored_once(frontend):
    class Lossy(http.server.BaseHTTPRequestHandler):
        losses = 2

        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            reply = httpx.post(frontend.url + self.path, headers=dict(self.headers), content=body, trust_env=False)
            Lossy.losses -= 1
            if Lossy.losses < 0:
                self.send_response(reply.status_code)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(reply.content)

    with http.server.HTTPServer(("127.0.0.1", 0), Lossy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_port}"
        with Ledger(url, frontend.token) as ledger:
            handoff = ledger.handoff(**packet())
        proxy.shutdown()
    assert [task["task_id"] for task in frontend.call("GET", "/tasks")["items"]] == [handoff.id]
    with Ledger(url, frontend.token, patience=0.2) as ledger, pytest.raises(Unreachable):
        ledger.call("GET", "/me")


def kill_and_replace(example, backend, folder, before, after, **variables):
    """The first worker is killed as it asks the model for the step after `before`. Gives the second's requests."""
    model = Model()
    variables |= {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": "none", "OPENAI_AGENTS_DISABLE_TRACING": "1"}

    def kill():
        first.kill()
        first.wait()
        model.requests.clear()
        return {"text": "Nobody hears this."}

    model.steps = [*before, kill, *after]
    first = start(backend, folder, PACKAGE / "examples" / example, **variables)
    assert first.wait(120) == -9
    assert start(backend, folder, PACKAGE / "examples" / example, **variables).wait(120) == 0
    model.shutdown()
    return [str(request) for request in model.requests]


def test_a_langgraph_worker_goes_on_from_a_killed_ones_record(admin, frontend, backend, sender, tmp_path):
    shorten_lease(admin, 2)
    handoff = sender.handoff(**packet(task_id="t"))
    noting = {"tool": "note", "args": {"fact": "The query waits for a row lock"}}
    submitting = {"tool": "submit", "args": {"commit": "4d7e9b1", "test_report": "ci://1", "summary": "Fixed"}}
    requests = kill_and_replace("langgraph_worker.py", backend, tmp_path, [noting], [submitting])
    assert "waits for a row lock" in requests[0]
    assert handoff.result(0)["summary"] == "Fixed"
    assert "taken_over" in [event["type"] for event in frontend.call("GET", "/tasks/t/events")["items"]]


def test_an_agents_sdk_worker_that_is_killed_refunds_once(backend, sender, tmp_path):
    handoff = sender.handoff(**packet(task_id="t", required_evidence=["resolution"]))
    refunding = {"tool": "refund", "args": {"order": 881}}
    after = [refunding, {"tool": "resolve", "args": {"resolution": "Refunded in full"}}]
    requests = kill_and_replace(
        "openai_agents_worker.py", backend, tmp_path, [refunding], after, TASKLEDGER_INSTANCE="w"
    )
    assert "ended as: done" in requests[1]
    assert (tmp_path / "refunds.log").read_text() == "881\n"
    assert handoff.result(0)["artifacts"][0]["ref"] == "Refunded in full"
