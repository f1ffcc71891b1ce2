"""The board's forms, in Chromium and in Firefox."""

import pytest
from playwright.sync_api import expect

from browsers import card, escalated, send, sign_in, unfold
from conftest import RESULT, packet

pytestmark = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


def statements(task):
    return [criterion["statement"] for criterion in task["acceptance"]]


def taken(page):
    """Waits for the page that follows a form which the ledger took."""
    expect(page.locator("#sent")).to_be_attached()


def test_a_task_is_created_and_its_retest_fails_then_passes(page, backend):
    page.get_by_role("link", name="New task").click()
    page.get_by_label("Goal").fill("Make the export fast")
    page.get_by_label("Offer it to").select_option("backend-agent")
    page.get_by_label("Acceptance criteria").fill("Under 5 s\nSame columns")
    page.get_by_role("button", name="Create task").click()
    expect(page.get_by_role("alert")).to_contain_text("Add “What the receiver must produce next”")
    page.get_by_label("must produce next").fill("A fix")
    page.get_by_role("button", name="Create task").click()
    expect(page.get_by_role("heading", name="Make the export fast")).to_be_visible()

    task_id = backend.call("POST", "/claim")["task_id"]
    backend.send(task_id, "submit-result", **RESULT)
    expect(page.get_by_text("Claimed, not verified")).to_be_visible()
    form = unfold(page, "Fail the retest")
    form.get_by_label("What is still wrong").fill("It takes 9 s")
    send(form)
    expect(page.locator(".title .state")).to_have_text("In progress")

    backend.send(task_id, "submit-result", **RESULT)
    form = unfold(page, "Pass the retest")
    form.get_by_label("Under 5 s").check()
    send(form)
    expect(page.get_by_role("alert")).to_contain_text("C2")
    expect(form.get_by_label("Under 5 s")).to_be_checked()
    form.get_by_label("Same columns").check()
    send(form)
    expect(page.locator(".title .state")).to_have_text("Closed")


def test_a_stale_form_shows_what_changed_and_keeps_what_was_typed(page, frontend, backend):
    frontend.call("POST", "/tasks", packet(task_id="t"))
    page.goto("/board/tasks/t")
    form = unfold(page, "Cancel task")
    form.get_by_label("Reason").fill("Nobody wants it")
    backend.send("t", "accept")
    send(form)
    expect(page.get_by_role("alert")).to_contain_text("backend-agent accepted")
    expect(form.get_by_label("Reason")).to_have_value("Nobody wants it")
    assert backend.task("t")["state"] == "ACCEPTED"
    send(form)
    expect(page.locator(".title .state")).to_have_text("Canceled")


def test_authority_and_a_budget_are_given_asked_for_and_granted(page, admin, backend):
    page.goto("/board/new")
    page.get_by_label("Goal").fill("Make the export fast")
    page.get_by_label("Offer it to").select_option("backend-agent")
    page.get_by_label("Acceptance criteria").fill("Under 5 s\n  on staging\nSame columns")
    page.get_by_label("must produce next").fill("A fix")
    page.get_by_label("patch_write").uncheck()
    page.get_by_label("Never: others").fill("production_write")
    page.get_by_label("Budget in tokens").fill("5000")
    page.get_by_label("Evidence that a result needs").fill("")
    send(page)
    taken(page)
    task = backend.task(backend.call("POST", "/claim")["task_id"])
    assert task["holder_scope"]["allowed_tools"] == ["repo_read", "test_run"]
    assert "production_write" in task["authority"]["denied_actions"]
    assert (task["budget"]["tokens"], task["required_evidence"]) == (5000, [])
    assert statements(task) == ["Under 5 s\non staging", "Same columns"]

    backend.send(task["task_id"], "request", authority={"allowed_tools": ["git_push"]}, reason="For CI")
    page.goto("/board")
    page.get_by_role("button", name="Grant").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.goto(f"/board/tasks/{task['task_id']}/amend")
    form = page.locator(".actions > details[open]")
    form.get_by_label("test_run").uncheck()
    form.get_by_label("Budget in tokens").fill("")
    send(form)
    taken(page)
    task = backend.task(task["task_id"])
    assert (task["holder_scope"]["allowed_tools"], task["budget"]["tokens"]) == (["repo_read", "git_push"], None)

    form = unfold(page, "Reassign")
    form.get_by_role("combobox").select_option("frontend-agent")
    form.get_by_label("Reason").fill("It is in the client")
    expect(form).to_contain_text("What frontend-agent may touch")
    form.get_by_label("patch_write").check()
    send(form)
    expect(page.locator(".title .state")).to_have_text("Offered")
    assert "patch_write" in admin.task(task["task_id"])["authority"]["allowed_tools"]


def test_an_amendment_undoes_nothing_that_others_did_meanwhile(page, admin, frontend, backend):
    for task_id in "abc":
        frontend.call("POST", "/tasks", {"task_id": task_id, "goal": "First"})
    frontend.call("POST", "/tasks", packet(task_id="t", acceptance=["Two\nlines", "Typo", "Needless"]))
    backend.send("t", "accept")
    admin.send("t", "amend", depends_on=["a"], labels={"tier": "1"})
    page.goto("/board/tasks/t")
    form = unfold(page, "Amend")
    backend.call("POST", "/tasks/t/record", {"acceptance": ["The holder's"]})
    admin.send("t", "amend", depends_on=["a", "b"], labels={"tier": "2"}, priority=0)
    form.get_by_label("C2").fill("Mended")
    form.get_by_label("C3").fill("")
    form.get_by_label("More acceptance criteria").fill("Mine")
    form.get_by_text("More terms").click()
    form.get_by_label("Depends on").fill("c")
    send(form)
    expect(page.get_by_role("alert")).to_contain_text("admin amended its terms")
    expect(form.get_by_label("Depends on")).to_have_value("b\nc")
    backend.call("POST", "/tasks/t/record", {"acceptance": ["The holder's second"]})
    send(form)
    taken(page)
    task = admin.task("t")
    assert statements(task) == ["Two\nlines", "The holder's", "The holder's second", "Mine", "Mended"]
    assert (task["depends_on"], task["labels"], task["priority"]) == (["b", "c"], {"tier": "2"}, 0)


def test_a_dismissal_spares_a_later_flag_and_a_note_answers_no_question(page, admin, frontend, backend):
    for task_id in "ab":
        frontend.call("POST", "/tasks", {"task_id": task_id, "goal": "First"})
    frontend.call("POST", "/tasks", packet(task_id="t", depends_on=["a", "b"]))
    frontend.send("a", "cancel", reason="No")
    form = unfold(page, "Dismiss flags")
    frontend.send("b", "cancel", reason="No")
    send(form)
    taken(page)
    assert [flag["cause"] for flag in admin.task("t")["flags"]] == ["b"]

    backend.send("t", "ask", question="Which tenant?")
    frontend.send("t", "escalate", reason="Stuck")
    form = unfold(page, "Resume")
    form.get_by_role("textbox").fill("Carry on")
    send(form)
    expect(page.get_by_role("heading", name="Worth a look")).to_be_visible()
    task = admin.task("t")
    assert (task["state"], task["questions"][0]["answer"]) == ("NEEDS_INFO", None)


def test_a_person_withdraws_asks_releases_attaches_redacts_reopens_and_erases(page, admin, tmp_path):
    admin.call("POST", "/tasks", packet(task_id="t", known_facts=["The key is hunter22"]))
    page.goto("/board/tasks/t")

    def do(title, **texts):
        form = unfold(page, title)
        for label, text in texts.items():
            form.get_by_label(label).fill(text)
        send(form)

    do("Withdraw", Reason="I will do it")
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".title .state")).to_have_text("In progress")
    do("Ask", Question="Which tenant?")
    do("Answer", Answer="The first")
    do("Release", Reason="Going home")
    expect(page.get_by_role("button", name="Take over")).to_be_visible()
    log = tmp_path / "订单.log"
    log.write_bytes(b"hunter22\r\n" + b"a line\n" * 300_000)
    form = unfold(page, "Attach a file")
    form.get_by_label("File").set_input_files(log)
    send(form)
    expect(page.get_by_role("link", name="订单.log")).to_be_visible()
    form = unfold(page, "Redact")
    form.get_by_label("The exact text").fill("hunter22")
    form.get_by_label("Reason").fill("A key")
    assert "hunter22" not in page.evaluate("JSON.stringify(localStorage)")
    send(form)
    expect(page.locator("#sent")).to_contain_text("replaced: 2")
    do("Cancel task", Reason="Enough")
    do("Reopen", Reason="It is back")
    expect(page.locator(".title .state")).to_have_text("Offered")
    page.locator("aside").get_by_role("link", name="t", exact=True).click()
    expect(page.locator(".title")).to_contain_text("followed by")
    do("Comment", Comment="See the follow-up")
    expect(page.locator(".timeline")).to_contain_text("See the follow-up")
    form = unfold(page, "Erase")
    form.get_by_role("checkbox").check()
    send(form)
    expect(page.get_by_role("heading", name="[erased]")).to_be_visible()


def test_a_draft_outlives_another_form_going_back_and_signing_in_again(page, admin, frontend):
    for task_id in "ab":
        escalated(frontend, task_id)
    draft = card(page, "a").get_by_label("A note for whoever goes on")
    unfold(card(page, "a"), "Resume")
    draft.fill("Half a thought")
    send(unfold(card(page, "b"), "Resume"))
    expect(card(page, "b")).to_have_count(0)
    expect(draft).to_have_value("Half a thought")
    page.get_by_role("link", name="Statistics").click()
    expect(page.get_by_role("heading", name="Is handing off worth it?")).to_be_visible()
    page.evaluate("history.back()")
    expect(draft).to_have_value("Half a thought")
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, admin)
    expect(draft).to_have_value("Half a thought")

    page.goto("/board/new")
    page.get_by_label("Goal").fill("A long goal")
    page.get_by_label("Offer it to").select_option("backend-agent")
    page.get_by_label("git_push").check()
    page.context.clear_cookies()
    send(page)
    sign_in(page, admin)
    expect(page.get_by_label("Goal")).to_have_value("A long goal")
    expect(page.get_by_label("git_push")).to_be_checked()
    page.get_by_role("button", name="Discard").click()
    expect(page.get_by_label("git_push")).to_have_count(0)

    page.goto("/board")
    send(card(page, "a").locator("details[open]"))
    taken(page)
    assert page.evaluate("localStorage.length") == 0


def test_a_new_sign_in_leaves_other_tabs_working_and_a_link_from_chat_lands_on_its_task(page, admin, frontend):
    escalated(frontend, "t")
    form = unfold(page, "Comment")
    form.get_by_role("textbox").fill("Seen")
    other = page.context.new_page()
    other.goto(admin.call("POST", "/login-links")["path"])
    other.close()
    send(form)
    taken(page)

    form = unfold(page, "Comment")
    form.get_by_role("textbox").fill("As whom?")
    other = page.context.new_page()
    other.goto(frontend.call("POST", "/login-links")["path"])
    other.close()
    send(form)
    expect(page.get_by_role("alert")).to_contain_text("You are now frontend-agent")
    expect(form.get_by_role("textbox")).to_have_value("As whom?")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()

    page.goto("/board/tasks/t")
    expect(page.get_by_label("Token")).to_be_visible()
    link = admin.call("POST", "/login-links")["path"]
    for method in ["HEAD", "GET"]:
        admin.http.request(method, link)
    page.goto(link)
    expect(page.locator(".title")).to_contain_text("Escalated")


def test_an_error_names_what_is_on_the_form_and_its_address_is_a_page(page, frontend):
    frontend.call("POST", "/tasks", packet(task_id="t"))
    page.goto("/board/tasks/t")
    form = unfold(page, "Amend")
    form.get_by_text("More terms").click()
    form.get_by_label("Depends on").fill("t\nnot an id")
    send(form)
    expect(page.get_by_role("alert")).to_contain_text("Line 2 of “Depends on” must be")
    page.goto(page.url)
    expect(form.get_by_label("Depends on")).to_have_value("t\nnot an id")
    page.goto("/board/nothing/here")
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()


def test_a_draft_is_not_sent_for_a_later_question_unawares(page, admin, frontend, backend):
    frontend.call("POST", "/tasks", packet(task_id="t"))
    backend.send("t", "ask", question="Drop the test database?", to_role="admin")
    form = unfold(page, "Answer")
    form.get_by_role("textbox").fill("Yes")
    backend.send("t", "ask", question="Drop production?", to_role="admin")
    page.reload()
    send(form)
    expect(page.get_by_role("alert")).to_contain_text("Drop production?")
    assert admin.task("t")["state"] == "NEEDS_INFO"
