import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from conftest import RESULT, packet

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture
def page(admin):
    """A browser signed in as the admin. A script error or a breach of the content policy fails the test."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(base_url=admin.url)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.goto("/board")
        page.get_by_label("Token").fill(admin.token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Needs you")).to_be_visible()
        yield page
        browser.close()
    assert not faults


def unfold(page, title):
    page.locator("summary", has_text=title).click()
    return page.locator("details[open]")


def test_an_escalation_appears_live_and_is_settled_by_keyboard(page, frontend, backend):
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    frontend.call("POST", "/tasks", packet(task_id="t"))
    backend.send("t", "accept")
    backend.send("t", "escalate", reason="It needs a migration")
    expect(page.get_by_text("It needs a migration")).to_be_visible()

    resume = page.locator("summary", has_text="Resume")
    for _ in range(15):
        page.keyboard.press("Tab")
        if resume.evaluate("element => element === document.activeElement"):
            break
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("Go ahead")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert backend.task("t")["state"] == "ACCEPTED"
    assert "Go ahead" in backend.http.get("/tasks/t/context").text


def test_a_task_is_created_and_its_retest_fails_then_passes(page, backend):
    page.get_by_role("link", name="New task").click()
    page.get_by_label("Goal").fill("Make the export fast")
    page.get_by_label("Offer it to").select_option("backend-agent")
    page.get_by_label("Acceptance criteria").fill("Under 5 s\nSame columns")
    page.get_by_role("button", name="Create task").click()
    expect(page.get_by_role("alert")).to_contain_text("next_required")
    page.get_by_label("must produce next").fill("A fix")
    page.get_by_role("button", name="Create task").click()
    expect(page.get_by_role("heading", name="Make the export fast")).to_be_visible()

    task_id = backend.call("POST", "/claim")["task_id"]
    backend.send(task_id, "submit-result", **RESULT)
    expect(page.get_by_text("Claimed, not verified")).to_be_visible()
    form = unfold(page, "Fail the retest")
    form.get_by_label("What is still wrong").fill("It takes 9 s")
    form.get_by_role("button").click()
    expect(page.locator(".title .state")).to_have_text("In progress")

    backend.send(task_id, "submit-result", **RESULT)
    form = unfold(page, "Pass the retest")
    form.get_by_label("Under 5 s").check()
    form.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("C2")
    expect(form.get_by_label("Under 5 s")).to_be_checked()
    form.get_by_label("Same columns").check()
    form.get_by_role("button").click()
    expect(page.locator(".title .state")).to_have_text("Closed")


def test_a_stale_form_shows_what_changed_and_keeps_what_was_typed(page, frontend, backend):
    frontend.call("POST", "/tasks", packet(task_id="t"))
    page.goto("/board/tasks/t")
    form = unfold(page, "Cancel task")
    form.get_by_label("Reason").fill("Nobody wants it")
    backend.send("t", "accept")
    form.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("backend-agent accepted")
    expect(form.get_by_label("Reason")).to_have_value("Nobody wants it")
    assert backend.task("t")["state"] == "ACCEPTED"
    form.get_by_role("button").click()
    expect(page.locator(".title .state")).to_have_text("Canceled")


def test_markup_in_every_field_stays_text(page, admin, frontend, backend):
    sly = "\"'></textarea><img id=sly src=x onerror=alert(1)><script>alert(1)</script>"
    reasoned = [{"statement": sly, "why": sly, "evidence": "javascript:alert(1)"}]
    artifacts = [
        {"type": sly, "ref": ref, "version": sly} for ref in [sly, "javascript:alert(1)", "https://example.com/run"]
    ]
    lists = {"known_facts": [sly, {sly: sly}], "hypotheses": [sly], "open_questions": [sly], "acceptance": [sly]}
    rest = {"decisions": reasoned, "rejected_paths": reasoned, "artifacts": artifacts, "labels": {"mode": sly}}
    texts = {"goal": sly, "next_required": sly, "reason": sly, "handoff_id": sly}
    frontend.call("POST", "/tasks", packet(task_id="t", authority={"denied_actions": [sly]}, **lists, **rest, **texts))
    backend.http.headers["Taskledger-Instance"] = sly
    backend.send("t", "accept")
    for what, body in [
        ("messages", {"text": sly}),
        ("locks", {"resources": [sly]}),
        ("actions", {"key": sly, "description": sly}),
    ]:
        backend.call("POST", f"/tasks/t/{what}", body)
    backend.send("t", "submit-result", summary=sly, artifacts=RESULT["artifacts"] + artifacts)
    report = f"1..1\nnot ok 1 - {sly}\n# {sly}\n"
    admin.http.post(
        "/reports", params={"commit": "4d7e9b1", "name": sly, "ref": sly}, content=report
    ).raise_for_status()
    admin.call("POST", "/deployments", {"commit": "4d7e9b1", "ref": sly})
    frontend.send("t", "ask", question=sly)
    frontend.send("t", "escalate", reason=sly)

    for path in ["/board", "/board/tasks", "/board/stats?label=mode", "/board/tasks/t"]:
        page.goto(path)
        expect(page.locator("main")).to_contain_text(sly)
        expect(page.locator("#sly, main img, main script")).to_have_count(0)
    outside = page.locator("main a:not([href^='/board'])").evaluate_all("links => links.map(link => link.href)")
    assert set(outside) == {"https://example.com/run"}
