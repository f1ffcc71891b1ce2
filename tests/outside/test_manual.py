"""The manual's commands, typed into a shell. With UPDATE_MANUAL=1, the walkthrough gets their output."""

import html
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from conftest import BINARY, ROOT

WALKTHROUGH = ROOT / "docs/walkthrough.md"
# A command with its continuation lines, and then its output.
STEP = re.compile(r"^\$ ((?:.*\\\n)*.*\n)((?:(?!\$ |```$).*\n)*)", re.MULTILINE)
VARYING = re.compile(r"eyJ\S+|\b(?:[a-z]+_)?[0-9a-f]{7,}\b|\d{4}-\d\d-\d\d[T ][\d:.]+Z?|\d\d:\d\d:\d\d|\d+\.\d+s| +")


@pytest.fixture
def shell(tmp_path):
    """Runs a script beside a fresh ledger. Two empty files stand for agent programs, which are only looked for."""
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "taskledger").symlink_to(BINARY)
    for name in ["claude", "codex"]:
        (programs / name).touch(0o755)
    variables = {
        "PATH": os.pathsep.join([str(programs), str(Path(sys.executable).parent), "/usr/bin", "/bin"]),
        "HOME": str(tmp_path),
        "TASKLEDGER_DATA_DIR": str(tmp_path / "data"),
        "TASKLEDGER_LOG": "warn",
    } | {f"GIT_{who}_{what}": "test@example.com" for who in ["AUTHOR", "COMMITTER"] for what in ["NAME", "EMAIL"]}

    def run(script):
        ran = subprocess.run(["bash", "-ec", f"exec 2>&1\n{script}"], cwd=tmp_path, env=variables, capture_output=True)
        assert ran.returncode == 0, ran.stdout.decode()
        return ran.stdout.decode()

    command = [BINARY, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as server:
        try:
            run.url = variables["TASKLEDGER_URL"] = server.stdout.readline().split()[-1]
            yield run
        finally:
            server.terminate()


def test_the_walkthrough_prints_what_it_shows(shell):
    text = WALKTHROUGH.read_text()
    steps = STEP.findall(text)
    printed = shell("".join(f"{command}printf '\\0'\n" for command, _ in steps)).split("\0")[:-1]
    if os.environ.get("UPDATE_MANUAL"):
        WALKTHROUGH.write_text(STEP.sub(lambda step: f"$ {step[1]}{printed.pop(0)}", text))
        return
    for (command, shown), output in zip(steps, printed, strict=True):
        assert VARYING.sub(" ", output).split() == VARYING.sub(" ", shown).split(), command
    assert "CLOSED" in printed[-2]


def test_the_readmes_commands_close_a_task(shell):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    # The first builds and tests the project, which is what is running this.
    assert "cargo test" in blocks[0]
    output = shell("git init -q project && cd project\n" + "".join(blocks[1:]))
    assert "Connected codex as reviewer" in output and "export  CLOSED" in output


def test_the_api_page_opens_with_calls_that_work(shell):
    page = httpx.get(f"{shell.url}/docs", trust_env=False).text
    output = shell(html.unescape(re.search(r"<pre[^>]*>(.*?)</pre>", page, re.DOTALL)[1]))
    assert output.count('"goal":"Find why the export stalls"') == 2


def test_the_api_page_fits_a_phone(admin, browser):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto(f"{admin.url}/docs")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_text("Operations", exact=True).click()
    page.get_by_role("link", name="offer", exact=True).click()
    assert "to_role required" in page.locator("#offer ~ table").first.inner_text()
    page.close()


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "clients/python/README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (page, anchor)
