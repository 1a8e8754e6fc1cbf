"""One session for all of a browser's tabs, and the widget on other people's pages."""

import json
import re

import pytest
from playwright.sync_api import expect

from frugal.conversations import retention
from frugal.locales import Locales
from tests.web.steps import (
    STORY,
    answers,
    asked,
    button,
    embed,
    open_latest,
    open_panel,
    press,
    stored,
    thread_of,
    write,
)


def test_a_visitor_s_conversation_becomes_the_customer_s_and_leaves_with_them(
    server, site, person, visit
):
    customer, page = person(shop="tea"), visit(embed(site, server))
    other = page.new_tab(page.url)
    chat, other_chat = open_panel(page), open_panel(other)
    write(chat, question := f"where is order {customer.buy()}?")
    expect(answers(chat)).to_contain_text("sign in")
    expect(chat.get_by_role("link", name="Sign in")).to_have_attribute("href", f"{site.url}/login")
    chat.locator("#text").fill("half a thought")
    expect(other_chat.locator("#text")).to_have_value("half a thought")
    visitor = server.visitor(token=re.search(r"eyJ[\w.-]+", stored(page))[0])

    page.evaluate("frugalChat.signIn", customer.token())
    for each in chat, other_chat:
        expect(each.get_by_role("link", name="Sign in")).to_have_count(0)
        expect(asked(each)).to_have_text([question])
        expect(each.locator("#text")).to_have_value("half a thought")
    write(other_chat, question)
    expect(answers(other_chat).last).to_contain_text("delivered")
    expect(asked(other_chat)).to_have_count(2)
    visitor.thread = thread_of(customer)
    assert visitor.run("hello").status_code == 404
    assert visitor.call("/threads/search", {}).json() == []
    assert "eyJ" not in stored(page)

    chat.locator("#text").fill("a secret")
    page.evaluate("frugalChat.signOut()")
    for tab, each in (page, chat), (other, other_chat):
        expect(each.get_by_role("heading", level=2)).to_be_visible()
        expect(each.locator("#text")).to_have_value("")
        each.locator("#history").click()
        expect(each.locator("#threads")).to_have_text("Nothing here.")
        assert stored(tab).replace('frugal ["open"],true', "") == ""


def test_signing_in_while_an_answer_is_being_written_loses_nothing(server, site, person, visit):
    customer, page = person(shop="tea"), visit(embed(site, server))
    chat = open_panel(page)
    server.provider.may_answer.clear()
    write(chat, f"{STORY} about {customer.claims.customer}")
    page.until(lambda: server.provider.held)
    page.evaluate("frugalChat.signIn", customer.token())
    expect(button(chat, "Retry")).to_be_visible()
    server.provider.words = "Once upon a time."
    server.provider.may_answer.set()
    press(chat, "Retry")
    expect(answers(chat)).to_have_text(["Once upon a time."])
    customer.thread = thread_of(customer)
    assert len(customer.said()) == 1


@pytest.mark.parametrize("leaves", ["closes the tab", "signs out", "is gone before the answer"])
def test_a_sign_in_through_a_tool_is_not_left_for_the_next_person(
    server, site, person, visit, leaves
):
    page = visit(link := embed(site, server, 'data-shop="telco"'))
    chat, customer = open_panel(page), person("A-7", shop="telco")
    server.provider.calls, server.provider.words = ["identify"], "Welcome back."
    server.provider.may_answer.clear()
    write(chat, f"It is me, account {customer.thread}")
    page.until(lambda: server.provider.held)
    visitor = server.visitor(token=re.search(r"eyJ[\w.-]+", stored(page))[0])
    if leaves == "is gone before the answer":
        page.close()
    server.provider.may_answer.set()
    if not page.is_closed():
        expect(button(chat, "Sign out")).to_be_visible()
        assert page.evaluate("localStorage.length") == 0
        page.reload()
        write(chat, "And my bill?")
        expect(answers(chat)).to_have_text(["Welcome back."] * 2)
    if leaves == "signs out":
        press(chat, "Sign out")
        expect(chat.get_by_role("heading", level=2)).to_be_visible()
        assert stored(page) == ""

    later, customer.thread = page.new_tab("about:blank"), thread_of(visitor, "telco")
    later.until(lambda: customer.call(f"/api/messages?thread={customer.thread}").is_success)
    assert customer.run("And from my phone?", "telco").is_success
    assert customer.said()[-1] == "And from my phone?"
    later.goto(link)
    chat = open_panel(later)
    expect(chat.get_by_role("heading", level=2)).to_be_visible()
    chat.locator("#history").click()
    expect(chat.locator("#threads")).to_have_text("Nothing here.")
    assert later.evaluate("localStorage.length") == 0


def test_only_a_visitor_of_the_same_shop_can_be_brought_in(server, person):
    customer, other = person(shop="tea"), person(shop="tea").say("hello")
    stranger = server.visitor("small").say("hello")
    for token, status in (other.token(), 403), (stranger.token(), 403), ("expired", 200):
        assert customer.call("/api/sign_in", {"visitor": token}).status_code == status
    assert customer.call("/api/threads?domain=shop").json()["threads"] == []


def test_signing_out_or_in_as_another_reaches_every_tab(server, person, visit):
    first, second = person(shop="tea").say("hello"), person(shop="tea").say("hello")
    page = visit(first.link("chat?shop=tea"))
    open_latest(page)
    page.locator("#text").fill("a secret")
    other = page.new_tab(f"{server.url}/chat?shop=tea")
    expect(asked(other)).to_have_count(1)

    page.goto(second.link("chat?shop=tea", seconds=-5))
    for tab in page, other:
        expect(tab.get_by_role("alert")).to_contain_text("Sign in again")
        expect(tab.locator(".message, .row")).to_have_count(0)
        expect(tab.locator("#text")).to_have_value("")
    assert "secret" not in stored(page) and first.claims.customer not in stored(page)

    page.goto(second.link("chat?shop=tea"))
    open_latest(other)
    other.locator("#text").fill("a secret")
    with other.expect_event("load"), page.expect_event("load"):
        press(page, "Sign out")
    for tab in page, other:
        expect(tab.get_by_role("heading", level=2)).to_be_visible()
        assert stored(tab) == ""


def test_a_page_whose_tag_has_lost_its_token_signs_every_tab_out(server, site, person, visit):
    token = person(shop="tea").token()
    page = visit(embed(site, server, f'data-shop="tea" data-token="{token}"'))
    chat = open_panel(page)
    write(chat, "hello")
    expect(answers(chat)).to_have_count(1)
    chat.locator("#text").fill("a secret")
    other = page.new_tab(embed(site, server))
    expect(chat.get_by_role("heading", level=2)).to_be_visible()
    expect(chat.locator("#text")).to_have_value("")
    assert stored(page) == stored(other) == ""


def test_two_new_tabs_are_one_visitor(server, site, visit):
    page, held = visit(embed(site, server)), []
    other = page.new_tab(page.url)
    chats = open_panel(page), open_panel(other)
    page.context.route("**/api/visit*", lambda route: held.append(route))
    for chat, text in zip(chats, ["hello", "thanks"], strict=True):
        expect(chat.get_by_role("heading", level=2)).to_be_visible()
        write(chat, text)
    page.until(lambda: len(held) == 2)
    for chat, route in zip(chats, held, strict=True):
        route.continue_()
        expect(answers(chat)).to_have_count(1)
    page.reload()
    chats[0].locator("#history").click()
    expect(chats[0].locator(".row .preview")).to_have_text(["thanks", "hello"])


@pytest.mark.parametrize("what", ["the session expired", "forget", "forget, with the page closed"])
def test_a_visitor_whose_conversation_is_gone_starts_a_new_one(server, person, visit, what):
    page = visit(f"{server.url}/chat?shop=tea")
    write(page, "hello")
    expect(answers(page)).to_have_count(1)
    page.locator("#text").fill("thanks")
    key = 'frugal ["visitor","tea",null]'
    visitor = server.visitor(token=json.loads(page.evaluate("key => localStorage[key]", key)))
    name, thread = visitor.call("/api/me").json()["customer"], thread_of(visitor)
    if what == "the session expired":
        expired = json.dumps(person(name, shop="tea").token(-5))
        page.evaluate("([key, token]) => localStorage[key] = token", [key, expired])
    else:
        with server.db.begin() as connection:
            retention._delete_rows(connection, "tea", [thread])
    page.poll() if what == "forget" else page.reload()
    expect(page.get_by_role("heading", level=2)).to_be_visible()
    expect(page.locator("#text")).to_have_value("thanks")
    press(page, "Send")
    expect(asked(page)).to_have_text(["thanks"])
    expect(answers(page)).to_have_count(1)
    expect(page.locator("#live")).to_be_empty()


@pytest.mark.parametrize(("tag", "html"), [('data-lang="es_ES"', "en"), ("", "es")])
def test_the_site_s_language_is_the_chat_s(server, site, visit, tag, html):
    page = visit(embed(site, server, f'data-shop="tea" {tag}', f'<html lang="{html}"><h1>Té</h1>'))
    chat = open_panel(page)
    expect(chat.locator("#send")).to_have_text("Enviar")
    write(chat, "1234567890")
    expect(answers(chat)).to_contain_text(Locales().say("sign_in", "es"))


HOSTILE = """<style>
:not(:defined) { visibility: hidden; display: none; opacity: 0 }
body { transform: translateZ(0); height: 3000px; overflow: hidden }
header { position: fixed; inset: 0; z-index: 2147483647; background: #eee }
</style><header><a href="#">Behind</a></header>"""


@pytest.mark.parametrize("width", [390, 1280])
def test_the_widget_works_on_any_page_and_stays_open(server, site, visit, width):
    page = visit(embed(site, server, before=HOSTILE), width=width)
    expect(page.locator("frugal-chat button")).to_be_in_viewport(ratio=1)
    chat = open_panel(page)
    expect(page.locator("iframe")).to_be_in_viewport(ratio=1)
    press(chat, "Which tea is strongest?")  # Playwright clicks only what nothing covers
    expect(answers(chat)).to_have_count(1)
    went_behind = False
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        went_behind |= page.evaluate("document.activeElement.text === 'Behind'")
    assert went_behind == (width > 480)

    # As Turbo does: the next page's body takes this one's place, and its scripts are run.
    page.frames[-1].evaluate("window.isTheSame = true")
    page.evaluate(
        """() => new Promise((onload) => {
            const { src, dataset } = document.querySelector("script");
            const tag = Object.assign(document.createElement("script"), { src, onload });
            Object.assign(tag.dataset, dataset);
            document.body = document.createElement("body");
            document.body.append(tag);
        })"""
    )
    expect(page.locator("iframe")).to_be_visible()
    assert page.frames[-1].evaluate("window.isTheSame")
    page.goto(embed(site, server))
    expect(answers(chat)).to_be_visible()
    press(chat, "Close")
    expect(page.locator("iframe")).to_be_hidden()
    page.reload()
    expect(page.locator("frugal-chat button")).to_be_visible()
    expect(page.locator("iframe")).to_be_hidden()
