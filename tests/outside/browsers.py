"""What the tests of the board do in a browser."""

import re

from playwright.sync_api import expect

from conftest import packet


def sign_in(page, caller):
    page.get_by_label("Token").fill(caller.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation", name="Main")).to_be_visible()


def card(page, task_id):
    return page.locator(f"article[data-id='{task_id}']")


def unfold(within, title):
    within.locator(".actions > details > summary", has_text=re.compile(f"^{title}$")).click()
    return within.locator(".actions > details[open]")


def send(form):
    """Returns once the page that answers the form has loaded."""
    button = form.locator(".send button").first
    with button.page.expect_event("load"):
        button.click()


def escalated(creator, task_id, **terms):
    creator.call("POST", "/tasks", packet(task_id=task_id, **terms))
    creator.send(task_id, "escalate", reason="Stuck")
