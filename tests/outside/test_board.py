"""The board's pages and its live updates, in Chromium."""

import re

from playwright.sync_api import expect

from browsers import card, escalated, send, unfold
from conftest import RESULT, packet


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

    for path in ["/board", "/board/tasks", "/board/stats?label=mode", "/board/tasks/t/amend", "/board/tasks/t"]:
        page.goto(path)
        expect(page.locator("main")).to_contain_text(sly)
        expect(page.locator("#sly, main img, main script")).to_have_count(0)
    outside = page.locator("main a:not([href^='/board'])").evaluate_all("links => links.map(link => link.href)")
    assert set(outside) == {"https://example.com/run"}


def test_live_updates_go_on_beside_a_form_or_a_filter_that_was_typed_in(page, frontend):
    escalated(frontend, "first")
    form = unfold(card(page, "first"), "Resume")
    form.get_by_role("textbox").press_sequentially("x")
    page.keyboard.press("Backspace")
    escalated(frontend, "second")
    expect(card(page, "second")).to_be_visible()
    page.keyboard.type("Still typing")
    escalated(frontend, "third", priority=0)
    expect(card(page, "third")).to_be_attached()
    page.keyboard.type(" here")
    expect(form.get_by_role("textbox")).to_have_value("Still typing here")

    page.goto("/board/tasks")
    page.get_by_label("Search").press_sequentially("x")
    page.keyboard.press("Backspace")
    frontend.call("POST", "/tasks", {"goal": "Made meanwhile"})
    expect(page.get_by_text("Made meanwhile")).to_be_visible()
    expect(page.get_by_label("Search")).to_be_focused()


def test_a_live_update_moves_neither_the_focus_nor_the_button_under_the_mouse(page, admin, frontend):
    for task_id in "abc":
        escalated(frontend, task_id)
    button = card(page, "b").locator("summary", has_text="Cancel task")
    button.focus()
    button.hover()
    place = button.bounding_box()

    def assert_still():
        assert abs(button.bounding_box()["y"] - place["y"]) <= 1 and button.bounding_box()["x"] == place["x"]
        expect(button).to_be_focused()

    escalated(frontend, "urgent", priority=0)
    expect(card(page, "urgent")).to_be_attached()
    assert_still()
    for task_id in ["urgent", "a"]:
        admin.send(task_id, "cancel", reason="No")
    expect(card(page, "a")).to_have_count(0)
    assert_still()
    admin.send("b", "cancel", reason="No")
    expect(card(page, "b")).to_have_class(re.compile("gone"))
    assert_still()
    button.blur()
    page.mouse.move(0, 0)
    expect(card(page, "b")).to_have_count(0)


def test_a_live_update_leaves_the_buttons_of_a_task_and_its_scrolling_in_place(page, admin, frontend):
    frontend.call("POST", "/tasks", packet(task_id="t", to_role="admin"))
    frontend.call("POST", "/tasks/t/messages", {"text": "A line\n" * 100})
    page.goto("/board/tasks/t")
    page.locator("blockquote").last.evaluate("quote => quote.scrollTop = 300")
    button = page.locator("summary", has_text="Reassign")
    button.hover()
    left = button.bounding_box()["x"]
    frontend.send("t", "withdraw", reason="Not yet")
    expect(page.locator(".title .state")).to_have_text("Open")
    assert button.bounding_box()["x"] == left
    assert page.locator("blockquote", has_text="A line").evaluate("quote => quote.scrollTop") == 300
    page.mouse.move(0, 0)
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)


def test_a_new_escalation_and_an_old_task_that_changed_show_behind_many_others(page, frontend, backend):
    frontend.call("POST", "/tasks", packet(task_id="old", goal="The oldest"))
    for _ in range(35):
        frontend.call("POST", "/tasks", packet(to_role="admin"))
    escalated(frontend, "new")
    expect(card(page, "new")).to_be_in_viewport()
    expect(page.get_by_role("heading", name="Offers and your own tasks 35")).to_be_attached()
    expect(page).to_have_title(re.compile(r"^\(36\)"))
    backend.call("POST", "/tasks/old/messages", {"text": "Looking"})
    page.goto("/board/tasks")
    expect(page.locator("section", has_text="Offered").get_by_role("listitem").first).to_contain_text("The oldest")


def test_what_was_missing_declined_amended_or_failed_is_shown(page, admin, frontend, backend):
    admin.call("POST", "/tasks", packet(task_id="t"))
    backend.send("t", "decline", reason="No request id", missing=["known_facts"])
    expect(card(page, "t")).to_contain_text("No request id Missing: known_facts")
    admin.send("t", "offer", to_role="backend-agent")
    backend.send("t", "ask", question="Which one?", missing=["tenant"])
    expect(card(page, "t")).to_contain_text("Which one? Missing: tenant")
    admin.send("t", "resume", answer="The first")
    admin.send("t", "amend", priority=0, acceptance=["It is right"])
    backend.send("t", "accept")
    admin.http.post("/reports?commit=4d7e9b1&name=unit", content="1..1\nok 1\n").raise_for_status()
    backend.send("t", "submit-result", **RESULT)
    admin.send("t", "retest", passed=False, reason="Still slow")
    page.goto("/board/tasks/t")
    changes = ["Priority", "2 0", "Criterion C1", "It is fast removed", "Criterion C2", "It is right"]
    expect(page.locator(".differences > *")).to_have_text(changes)
    expect(page.locator(".result")).to_contain_text("Failed its retest CI passedStill slow")
    expect(page.get_by_text("Verified by CI", exact=True)).to_have_count(0)
    admin.send("t", "amend", required_evidence=[])
    backend.send("t", "submit-result", summary="Explained")
    expect(page.locator(".result")).to_contain_text("Not checked by CI")


def test_the_chain_is_whole_however_long_and_the_owner_is_on_a_phones_first_screen(page, admin, frontend, backend):
    admin.call("PUT", "/roles/backend-agent", {})
    frontend.call("POST", "/tasks", packet(task_id="t", max_bounces=100))
    backend.send("t", "accept")
    for hop in range(4):
        backend.send("t", "offer", to_role="backend-agent", reason="Tired", known_facts=[f"Fact {hop}"])
        backend.send("t", "accept")
    backend.send("t", "escalate", reason="Stuck")
    admin.send("t", "resume")
    for _ in range(15):
        backend.send("t", "block", reason="Wait")
        backend.send("t", "resume")
    for _ in range(520):
        backend.call("POST", "/tasks/t/messages", {"text": "Hm"})
    backend.send("t", "ask", question="Now?")
    page.set_viewport_size({"width": 375, "height": 667})
    for address in ["/board/tasks/t?until=10", "/board/tasks/t"]:
        page.goto(address)
        expect(page.locator(".chain > li")).to_have_count(6)
        expect(page.locator(".step").first).to_contain_text("Open")
        expect(page.locator(".step[aria-current]")).to_contain_text("Needs info")
    expect(page.locator("aside")).to_contain_text("5 in all; 0 towards the limit of 5")
    expect(page.get_by_text("owner backend-agent")).to_be_in_viewport()
    assert page.locator("aside").bounding_box()["y"] < page.locator(".timeline").bounding_box()["y"]
    for address in ["/board/tasks/t/amend", "/board", "/board/tasks", "/board/team", "/board/stats", "/board/new"]:
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == 375, address


def test_statistics_read_true_and_their_controls_say_what_is_shown(page, admin, frontend):
    frontend.call("POST", "/tasks", packet(task_id="t", goal="订单导出卡住"))
    frontend.call("POST", "/tasks/t/usage", {"cost": 0.004})
    for _ in range(3):
        frontend.send("t", "escalate", reason="Stuck")
        admin.send("t", "resume")
    page.goto("/board/stats?since=3d")
    expect(page.locator(".totals")).to_contain_text("1 escalated")
    expect(page.locator("figure:not(.trend)", has_text="Money")).to_contain_text("Offered, not accepted0.004")
    expect(page.locator(".trend", has_text="Tasks created").locator("rect")).to_have_count(1)
    expect(page.locator(".tabs [aria-current]")).to_have_text(["3d", "Solo against handed off"])
    page.get_by_label("Label to group by").fill("mode")
    page.keyboard.press("Enter")
    expect(page.locator(".tabs [aria-current]")).to_have_text(["3d", "label:mode"])
    page.get_by_role("link", name="By role").click()
    expect(page.locator(".tabs [aria-current]")).to_have_text(["3d", "By role"])
    page.goto("/board/tasks?q=订单卡住&state=offered")
    expect(page.get_by_text("订单导出卡住")).to_be_visible()
    expect(page.get_by_label("State")).to_have_value("OFFERED")
    page.goto("/board/tasks?owner=gone")
    expect(page.get_by_label("Owner")).to_have_value("gone")


def test_the_team_page_shows_who_is_at_work_and_an_empty_board_what_to_do(page, frontend, backend):
    expect(page.get_by_text("What to do first")).to_be_visible()
    page.get_by_role("link", name="Team").click()
    expect(page.locator(".edge title", has_text="frontend-agent hands to backend-agent")).to_have_count(1)
    expect(page.locator("#role-backend-agent")).to_contain_text("never seen")
    frontend.call("POST", "/tasks", packet(task_id="t", goal="Mend it"))
    backend.send("t", "accept")
    expect(page.locator("#role-backend-agent")).to_contain_text(re.compile("seen .* ago.*At work on Mend it"))
    expect(page.locator(".tokens li", has_text="backend-agent")).to_contain_text("used")


def test_a_dead_notification_shows_in_the_list_and_at_the_top_of_its_task(page, admin, frontend):
    admin.call("POST", "/subscriptions", {"url": f"{admin.url}/nowhere", "types": ["created"]})
    frontend.call("POST", "/tasks", packet(task_id="t"))
    expect(card(page, "t")).to_contain_text("Notifications are failing")
    page.goto("/board/tasks")
    expect(page.get_by_text("Notification not delivered")).to_be_visible()
    page.goto("/board/tasks/t")
    expect(page.locator(".title .alert")).to_contain_text(re.compile(r"“created” for 127\.0\.0\.1:\d+, \d+ s ago.*401"))
    page.locator(".title").get_by_role("button", name="Retry").click()
    expect(page.get_by_text("is being sent again")).to_be_visible()
    page.goto("/board/team")
    expect(page.locator("#subscriptions")).to_contain_text("Failing")
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_text("The test failed: the receiver answered 401")).to_be_visible()


def test_the_forms_work_with_no_script(browser, admin, backend):
    page = browser.new_page(base_url=admin.url, java_script_enabled=False)
    page.goto(admin.call("POST", "/login-links")["path"])
    page.goto("/board/new")
    page.get_by_label("Goal").fill("Push it")
    page.get_by_label("Offer it to").select_option("backend-agent")
    page.get_by_label("Acceptance criteria").fill("It is pushed")
    page.get_by_label("must produce next").fill("A branch")
    page.get_by_label("Tools: others").fill("git_push, test_run")
    send(page)
    task_id = backend.call("POST", "/claim")["task_id"]
    assert {"git_push", "test_run"} <= set(backend.task(task_id)["holder_scope"]["allowed_tools"])
    page.close()
