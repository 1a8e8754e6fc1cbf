"""What a shopper does in the chat. `page` is a page, or the widget's frame."""

import uuid

from playwright.sync_api import expect

RUNS = "**/runs/stream"
STORY = "Tell me a story"


def write(page, text):
    page.locator("#text").fill(text)
    expect(page.locator("#send")).to_be_enabled()
    page.locator("#text").press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    button(page, name).click()


def answers(page):
    return page.locator("#log .assistant .words")


def asked(page):
    return page.locator("#log .user .words")


def thread_of(customer, domain="shop"):
    return customer.call(f"/api/threads?domain={domain}").json()["threads"][0]["thread"]


def open_latest(page):
    page.locator("#history").click()
    page.locator(".row").first.click()


def embed(site, server, attributes='data-shop="tea"', before="<h1>Tea</h1>"):
    """The address of a new page of the shop's site, with the script tag."""
    name = f"{uuid.uuid4().hex}.html"
    tag = f'<script src="{server.url}/widget.js" {attributes} async></script>'
    (site.folder / name).write_text(f"<!doctype html>{before}{tag}")
    return f"{site.url}/{name}"


def open_panel(page):
    page.locator("frugal-chat button").click()
    return page.frame_locator("iframe")


def stored(page):
    """All that the page and its frames keep, as text. A frame may be denied storage."""
    read = """() => {
        try { return [localStorage, sessionStorage].flatMap(Object.entries).join() }
        catch { return "" }
    }"""
    return "".join(frame.evaluate(read) for frame in page.frames)
