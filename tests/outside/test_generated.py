"""Clients that other people's generators make from openapi.yaml."""

import importlib
import shutil
import subprocess
from pathlib import Path

import pytest

from conftest import RESULT, ROOT, packet

SPEC = ROOT / "openapi.yaml"


@pytest.fixture
def generated(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("python")
    options = ["--path", SPEC, "--output-path", folder / "made", "--meta", "none", "--fail-on-warning"]
    subprocess.run(["openapi-python-client", "generate", *options], check=True)
    monkeypatch.syspath_prepend(folder)
    return lambda name: importlib.import_module(f"made.{name}")


def test_the_python_client_takes_a_handoff_and_a_refusal(generated, admin, frontend, backend):
    models = generated("models")

    def call(caller, operation, *path, body=None, **query):
        client = generated("client").AuthenticatedClient(base_url=caller.url, token=caller.token)
        if body is not None:
            query["body"] = getattr(models, operation.title().replace("_", "") + "Body").from_dict(body)
        return generated(f"api.default.{operation}").sync(*path, client=client, **query)

    assert call(frontend, "create", body=packet(task_id="t", known_facts=["It stalls"])).state == "OFFERED"
    refusal = call(backend, "accept", "t", body={"expected_version": 1})
    assert (type(refusal), refusal.code, refusal.task.version) == (models.Problem, models.Code.VERSION_CONFLICT, 2)
    assert call(backend, "show", "absent").code == models.Code.NOT_FOUND
    assert "It stalls" in call(backend, "context", "t")
    assert call(backend, "inbox").items[0].task_id == "t"
    claimed = call(backend, "claim")
    assert call(backend, "claim") is None
    submitted = call(backend, "submit_result", "t", body={"expected_version": claimed.version} | RESULT)
    verdict = {"expected_version": submitted.version, "passed": True, "tested": "4d7e9b1", "criteria_met": ["C1"]}
    assert call(frontend, "retest", "t", body=verdict).state == "CLOSED"
    events = call(frontend, "log", "t").items
    assert [type(event) for event in events[:2]] == [models.CreatedEvent, models.OfferedEvent]
    assert (events[1].data.offer.to_role, events[-1].type_) == ("backend-agent", "retest_passed")
    assert call(frontend, "show", "t").result.evidence == "claimed"
    for operation in ["list_", "events", "me", "session", "team", "queues", "stats", "role_list", "token_list"]:
        assert not isinstance(call(admin, operation), models.Problem | None), operation


def test_the_typescript_client_takes_a_handoff_and_a_refusal(tmp_path_factory, frontend, backend):
    folder = tmp_path_factory.mktemp("typescript")
    (folder / "node_modules").symlink_to(Path(shutil.which("openapi-typescript")).parents[1])
    (folder / "package.json").write_text('{"type": "module"}')
    shutil.copy(Path(__file__).with_name("handoff.ts"), folder)
    for command in [
        ["openapi-typescript", SPEC, "--output", "ledger.ts"],
        ["tsc", "--strict", "--module", "nodenext", "--target", "es2022", "--types", "node", "handoff.ts"],
        ["node", "handoff.js", frontend.url, frontend.token, backend.token],
    ]:
        subprocess.run(command, cwd=folder, check=True)
    assert frontend.task("t")["state"] == "CLOSED"
