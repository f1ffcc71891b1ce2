import subprocess
import sys
from pathlib import Path

import pytest

from conftest import ROOT, packet

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.parametrize("role", ["admin", "backend-agent"])
def test_no_request_causes_a_500_or_a_reply_outside_the_schema(admin, frontend, backend, tmp_path, role):
    frontend.call("POST", "/tasks", packet(task_id="t", hypotheses=["A lock"]))
    backend.send("t", "accept")
    # Requests are aimed at a real task and do not wait. Generated URLs are replaced, so that the ledger calls no host.
    settings = tmp_path / "schemathesis.toml"
    settings.write_text('[parameters]\n"path.task_id" = "t"\n"query.wait" = 0\n')
    command = [
        *[Path(sys.executable).with_name("schemathesis"), "--config-file", settings, "run", ROOT / "openapi.yaml"],
        *["--url", admin.url, "--header", f"Authorization: Bearer {(admin if role == 'admin' else backend).token}"],
        *["--checks", CHECKS, "--phases", "examples,coverage,fuzzing", "--max-examples", "15", "--seed", "7420"],
        *["--suppress-health-check", "all", "--generation-database", "none"],
    ]
    hooks = {"SCHEMATHESIS_HOOKS": "schema_hooks", "PYTHONPATH": str(Path(__file__).parent)}
    run = subprocess.run(command, cwd=tmp_path, env=hooks, capture_output=True, text=True, timeout=900, check=False)
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
