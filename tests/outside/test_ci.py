"""A fix on its way through git, pytest and the CI recipes' own shell steps."""

import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml

from conftest import ROOT, packet

GITHUB = yaml.safe_load((ROOT / "examples/ci/github.yaml").read_text())
GITLAB = yaml.safe_load((ROOT / "examples/ci/gitlab.yaml").read_text())
TESTS = """
import os
import pathlib

from export import rows


def test_exports_every_row():
    assert rows(os.environ["DATABASE"]) == 3


def test_reaches_the_network():
    assert not pathlib.Path.home().joinpath("outage").exists()
"""


class Project:
    """A repository, and a CI service that checks it out afresh for each job."""

    def __init__(self, home, ci):
        self.home, self.ci, self.origin, self.checkouts = home, ci, home / "origin", 0
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        names = {
            f"GIT_{who}_{what}": "test@example.com" for who in ["AUTHOR", "COMMITTER"] for what in ["NAME", "EMAIL"]
        }
        self.variables = {"PATH": path, "HOME": str(home), "TMPDIR": str(home), "TASKLEDGER_URL": ci.url} | names
        (self.origin / ".ci").mkdir(parents=True)
        shutil.copy(ROOT / "examples/ci/taskledger", self.origin / ".ci")
        self.git("init", "-q", "-b", "main")
        self.commit({"test_export.py": TESTS, "export.py": "def rows(database):\n    return 0\n"})

    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.origin, env=self.variables, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            (self.origin / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "-qm", "Change")
        return self.git("rev-parse", "HEAD")

    def run(self, script, branch, variables):
        self.checkouts += 1
        folder = self.home / f"checkout-{self.checkouts}"
        self.git("clone", "-q", "--depth", "1", "-b", branch, self.origin.as_uri(), folder)
        return subprocess.run(
            ["bash", "-ec", script], cwd=folder, env=self.variables | variables, check=False
        ).returncode

    def github(self, job, branch, variables, context):
        step = GITHUB["jobs"][job]["steps"][-1]
        context = context | {"secrets.TASKLEDGER_CI_TOKEN": self.ci.token}
        own = {name: str(context[re.fullmatch(r"\$\{\{ (.*) }}", value)[1]]) for name, value in step["env"].items()}
        return self.run(step["run"], branch, {"GITHUB_JOB": job, "GITHUB_WORKFLOW": "test"} | variables | own)

    def leg(self, database, run, attempt=1, branch="fix"):
        variables = {"DATABASE": database, "GITHUB_RUN_ID": str(run), "GITHUB_RUN_ATTEMPT": str(attempt)}
        if branch == "fix":
            event = self.home / "event.json"
            event.write_text(json.dumps({"pull_request": {"head": {"sha": self.git("rev-parse", "fix")}}}))
            merge = self.git("commit-tree", "-p", "main", "-p", "fix", "-m", "Merge", "fix^{tree}")
            self.git("branch", "-f", "merge", merge)
            variables |= {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_EVENT_PATH": str(event), "GITHUB_SHA": merge}
            branch = "merge"
        context = {"strategy.job-index": ["sqlite", "postgres"].index(database), "strategy.job-total": 2}
        return self.github("test", branch, variables, context)

    def squash(self):
        self.git("checkout", "-q", "main")
        self.git("merge", "-q", "--squash", "fix")
        return self.commit({})


@pytest.fixture
def project(admin, tmp_path_factory):
    return Project(tmp_path_factory.mktemp("home"), admin.token_for("ci"))


@pytest.fixture
def submit(frontend, backend, project):
    """Takes a task, and gives a function that commits a fix on a branch and submits it."""
    terms = {"required_evidence": ["commit", "verified_test_report"], "required_jobs": ["test"]}
    frontend.call("POST", "/tasks", packet(task_id="t", **terms))
    backend.send("t", "accept")
    project.git("checkout", "-qb", "fix")

    def submit(rows):
        commit = project.commit({"export.py": f"def rows(database):\n    return {rows}\n"})
        backend.send("t", "submit-result", artifacts=[{"type": "commit", "ref": f"backend@{commit}"}], await_ci=True)
        return commit

    return submit


def test_a_fix_goes_from_a_branch_through_github_to_a_close(frontend, backend, project, submit):
    def state():
        return frontend.task("t")["state"]

    submit("3 if database == 'sqlite' else 2")
    assert (project.leg("sqlite", run=1), state()) == (0, "AWAITING_CI")
    assert (project.leg("postgres", run=1), state()) == (1, "IN_PROGRESS")
    assert "test_exports_every_row" in backend.http.get("/tasks/t/context").text

    head = submit("3")
    (project.home / "outage").touch()
    assert project.leg("sqlite", run=2) == 1
    (project.home / "outage").unlink()
    assert project.leg("postgres", run=2) == 0
    assert (state(), frontend.task("t")["result"]["evidence"]) == ("IN_PROGRESS", "failing")
    assert project.leg("sqlite", run=2, attempt=2) == 0
    backend.send("t", "submit-result", artifacts=[{"type": "commit", "ref": f"backend@{head}"}], await_ci=True)
    assert state() == "READY_FOR_RETEST"
    assert "only on a re-run" in frontend.task("t")["result"]["tests"]

    squashed = project.squash()
    merge = {"github.event.pull_request.head.sha": head, "github.event.pull_request.merge_commit_sha": squashed}
    assert project.github("merged", "main", {}, merge) == 0
    assert [project.leg(database, run=3, branch="main") for database in ["sqlite", "postgres"]] == [0, 0]
    project.ci.call("POST", "/deployments", {"commit": squashed, "ref": "https://staging.example.com"})
    closed = frontend.send("t", "retest", passed=True, tested="https://staging.example.com", criteria_met=["C1"])
    assert (closed["state"], frontend.task("t")["bounces"]) == ("CLOSED", 0)

    (project.home / "outage").touch()
    assert project.leg("sqlite", run=4, branch="main") == 1
    assert frontend.task("t")["attention"] == ["failing_evidence"]


def test_the_gitlab_recipe_reports_and_tells_of_a_squash(frontend, project, submit):
    head = submit("3")
    variables = {"TASKLEDGER_TOKEN": project.ci.token, "DATABASE": "sqlite", "CI_JOB_NAME": "test", "CI_JOB_ID": "1"}
    assert project.run("\n".join(GITLAB["test"]["script"]), "fix", variables) == 0
    squashed = project.squash()

    class Api(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            found = self.path == f"/projects/7/repository/commits/{squashed}/merge_requests"
            self.send_response(200 if found and self.headers["JOB-TOKEN"] == "job" else 404)
            self.end_headers()
            self.wfile.write(
                json.dumps([{"state": "merged", "sha": head}, {"state": "opened", "sha": "f" * 40}]).encode()
            )

    with http.server.HTTPServer(("127.0.0.1", 0), Api) as api:
        threading.Thread(target=api.handle_request, daemon=True).start()
        variables |= {"CI_API_V4_URL": f"http://127.0.0.1:{api.server_port}", "CI_PROJECT_ID": "7"}
        variables |= {"CI_COMMIT_SHA": squashed, "CI_JOB_TOKEN": "job"}
        assert project.run("\n".join(GITLAB["merged"]["script"]), "main", variables) == 0
    assert frontend.send("t", "retest", passed=True, tested=squashed, criteria_met=["C1"])["state"] == "CLOSED"


def test_a_job_that_cannot_get_the_program_says_why(project, capfd):
    job = ".ci/taskledger report -- sh -c 'exit 3'"
    token = {"TASKLEDGER_TOKEN": project.ci.token}
    for variables, status, words in [
        ({}, 3, "TASKLEDGER_TOKEN is not set"),
        (token | {"TASKLEDGER_URL": "http://127.0.0.1:1"}, 3, "cannot be reached"),
        ({"TASKLEDGER_TOKEN": "revoked"}, 3, "The token is missing, unknown"),
    ]:
        assert project.run(job, "main", variables) == status
        assert words in capfd.readouterr().err
    (project.home / "uname").write_text('#!/bin/sh\n[ "$1" = -s ] && echo Plan9 || echo mips\n')
    (project.home / "uname").chmod(0o755)
    assert project.run(f'PATH="$HOME:$PATH" {job}', "main", token) == 1
    assert "does not fit `Plan9-mips`" in capfd.readouterr().err


def test_the_gitlab_recipe_passes_shellcheck():
    script = "\n".join(line for job in GITLAB.values() for line in job["script"])
    subprocess.run(["shellcheck", "--shell=sh", "-"], input=script, text=True, check=True)
