"""The shopper's chat, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from frugal.locales import Locales
from frugal.storage import transcript
from tests.web.steps import RUNS, answers, embed, open_latest, press, thread_of, write

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>'


def test_one_s_conversations_are_listed_on_any_device_with_unread_marks(person, visit):
    customer, staff = person(), person(staff="audit-name")
    page = visit(customer.link())
    write(page, f"refund order {customer.buy()}")
    press(page, "Yes")
    expect(page.get_by_role("button", name="Withdraw my request")).to_be_visible()
    page.until(lambda: not customer.call("/api/threads?domain=shop").json()["threads"][0]["unread"])
    press(page, "New chat")
    thread = thread_of(customer)
    staff.call("/api/staff/reply", {"thread": thread, "text": "We are looking."})
    page.poll()
    expect(page.locator("#unread")).to_have_text("1")

    phone = visit(customer.link(), width=390)
    phone.get_by_role("button", name="Your conversations").click()
    expect(phone.locator(".row")).to_contain_text(re.compile("refund order.*Unread"))
    phone.locator(".row").click()
    expect(phone.locator("#log .assistant").last).to_contain_text(re.compile("Staff.*We are look"))
    phone.until(
        lambda: not customer.call("/api/threads?domain=shop").json()["threads"][0]["unread"]
    )
    page.poll()
    expect(page.locator("#unread")).to_be_empty()
    customer.thread = thread
    told = customer.run("thanks").text + customer.call(f"/api/messages?thread={thread}").text
    assert "We are looking" in told and "audit-name" not in told

    press(phone, "Withdraw my request")
    expect(phone.get_by_role("button", name="Withdraw my request")).to_be_hidden()
    assert customer.statuses() == ["withdrawn"]


def test_retry_after_a_provider_s_failure_leaves_one_message(server, person, visit):
    page = visit(person().link())
    server.provider.is_down = True
    write(page, "Tell me a story about a kettle")
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    server.provider.is_down, server.provider.words = False, "Once upon a time."
    press(page, "Retry")
    expect(answers(page).last).to_have_text("Once upon a time.")
    page.reload()
    expect(page.locator("#log .user")).to_have_count(1)
    expect(page.get_by_role("button", name="Retry")).to_be_hidden()


def test_text_outlasts_a_failed_send_a_reload_and_a_new_sign_in(person, visit):
    customer, held = person(), []
    page = visit(customer.link())
    page.route(RUNS, lambda route: held.append(route))
    write(page, "hello")
    page.until(lambda: held)
    page.locator("#text").fill("typed meanwhile")
    held[0].abort()
    page.unroute(RUNS)
    for step in page.poll, page.reload, lambda: page.goto(customer.link(seconds=700)):
        step()
        expect(page.locator("#live")).to_contain_text("Not sent")
        expect(page.locator("#live .user .words")).to_have_text("hello")
        expect(page.locator("#text")).to_have_value("typed meanwhile")
    press(page, "Retry")
    expect(answers(page)).to_have_count(1)
    expect(page.locator(".user")).to_have_count(1)

    page.goto(person().link())
    expect(page.locator(".user")).to_have_count(0)
    expect(page.locator("#text")).to_have_value("")


def test_a_hanging_provider_gets_words_and_stop(server, person, visit):
    page = visit(person().link(), own_clock=True)
    page.clock.install()
    server.provider.may_answer.clear()
    write(page, "Tell me a story about a mouse")
    page.until(lambda: server.provider.held)
    page.clock.fast_forward(4000)
    expect(page.locator("#status")).to_contain_text("Still working")
    page.reload()
    expect(page.locator("#send")).to_be_disabled()
    page.clock.fast_forward(4000)
    press(page, "Stop")
    expect(page.locator("#status")).to_contain_text("no answer yet")
    expect(page.locator("#send")).to_be_enabled()
    server.provider.words = "Squeak."
    server.provider.may_answer.set()
    press(page, "Retry")
    expect(answers(page)).to_have_text(["Squeak."])
    expect(page.locator(".user")).to_have_count(1)


def test_a_yes_that_arrived_is_not_called_lost(person, visit):
    customer = person()
    page = visit(customer.link())
    write(page, f"refund order {customer.buy()}")
    expect(page.get_by_role("button", name="Yes")).to_be_visible()
    page.evaluate(
        """() => new MutationObserver(() => window.said += document.body.innerText)
        .observe(document.body, {childList: true, subtree: true})"""
    )
    page.route(RUNS, lambda route: (route.fetch().body(), route.abort()))
    press(page, "Yes")
    expect(page.locator("#log .notice")).to_have_count(1)
    expect(page.locator("#status")).to_be_empty()
    expect(page.locator(".user")).to_have_count(2)
    assert "Not sent" not in page.evaluate("window.said")


def test_an_expired_token_is_said_and_a_new_one_recovers(person, visit):
    customer = person().say("I want to talk to a person")
    page = visit(customer.link())
    open_latest(page)
    expect(page.locator("#status")).to_contain_text("staff will reply")
    page.locator("#text").fill("my draft")
    page.goto(customer.link(seconds=-5))
    expect(page.get_by_role("alert")).to_contain_text("Sign in again")
    person(staff="a").call("/api/staff/reply", {"thread": customer.thread, "text": "Here I am."})
    page.context.new_page().goto(customer.link())  # signing in anywhere in this browser will do
    expect(answers(page).last).to_have_text("Here I am.")
    expect(page.locator("#problem")).to_be_empty()
    expect(page.locator("#text")).to_have_value("my draft")


def test_the_page_recovers_when_it_could_not_learn_who_is_there(person, visit):
    page = visit(person().link())
    page.route("**/api/me*", lambda route: route.fulfill(status=503))
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Trying again")
    page.locator("#text").fill("hello")
    page.unroute("**/api/me*")
    press(page, "Send")
    expect(answers(page)).to_have_count(1)
    expect(page.locator("#problem")).to_be_empty()


@pytest.mark.parametrize(("width", "scheme"), [(320, "dark"), (390, "light")])
def test_cards_are_whole_on_a_phone(server, site, person, visit, width, scheme):
    customer = person().say("hello")
    sold_out = {"id": "SKU-" + "9" * 30, "title": MARKUP, "price": 759, "stock": 0}
    old = {"id": "B", "title": "Kettle", "price": 49.9, "max_price": 199, "url": "javascript:1"}
    new = {"id": "C", "title": "Pot", "price_text": "49.90–199.00 GBP", "url": site.url}
    cards = [
        each | {"line": "-"} for each in (sold_out, old, new | {"image": f"{site.url}/logo.svg"})
    ]
    with server.db.begin() as connection:
        reply = transcript.reply("These:", cards=cards)
        transcript.append(connection, customer.claims.shop, customer.thread, [reply])
    page = visit(customer.link(), width=width, color_scheme=scheme)
    open_latest(page)
    expect(page.locator(".price")).to_have_text(["759", "49.90–199", "49.90–199.00 GBP"])
    expect(page.locator(".cards li").first).to_contain_text("Out of stock")
    expect(page.locator(".cards a")).to_have_attribute("href", site.url)
    expect(page.locator(".cards img")).to_have_js_property("complete", True)
    assert page.locator(".price span").evaluate_all(
        "a => a.every(e => e.getClientRects().length == 1)"
    )
    assert page.locator("html, #scroll").evaluate_all(
        "a => a.every(e => e.scrollWidth <= innerWidth)"
    )
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 128) == (scheme == "dark")
    assert page.evaluate("window.ran") is None


def test_a_hand_back_brings_a_notice_and_an_answer(server, person, visit):
    customer = person().say("I want to talk to a person", "Tell me a story about a teapot")
    page = visit(customer.link())
    open_latest(page)
    expect(page.get_by_role("button", name="Back to the assistant")).to_be_visible()
    server.provider.words = "There was a teapot."
    person(staff="a").call("/api/staff/close", {"thread": customer.thread}).raise_for_status()
    page.poll()
    expect(answers(page).last).to_have_text("There was a teapot.")
    expect(page.get_by_role("log")).to_contain_text(Locales().say("agent_back", "en"))
    expect(page.locator("#status")).to_be_empty()


def test_a_new_tab_is_one_s_own_chat(server, person, visit):
    page = visit(person().link())
    write(page, "hello, it is me")
    expect(answers(page)).to_have_count(1)
    assert "token" not in page.url
    tab = page.context.new_page()
    tab.goto(f"{server.url}/chat")
    expect(tab.locator("#log .user .words")).to_have_text("hello, it is me")
    expect(tab.locator("#desk")).to_be_hidden()
    press(tab, "Sign out")
    expect(tab.locator("#desk")).to_be_visible()  # the developer again
    expect(tab.locator(".user")).to_have_count(0)


def test_replies_show_lists_and_safe_links_and_can_be_rated_by_keyboard(server, person, visit):
    server.provider.words = (
        f"Steps:\n\n1. **Boil** it\n2. See https://a.example/x\n\n{MARKUP} "
        "[bad](javascript:alert(1)) ![](https://a.example/pixel.png)"
    )
    page = visit(person().link())
    write(page, f"How do I *brew* it? {MARKUP}")
    expect(answers(page).get_by_role("listitem")).to_have_count(2)
    expect(answers(page)).to_contain_text(MARKUP)
    expect(page.locator("#log .user .words")).to_have_text(f"How do I *brew* it? {MARKUP}")
    links = page.locator("#log a").evaluate_all("a => a.map(e => [e.protocol, e.rel, e.target])")
    assert links == [["https:", "noopener noreferrer", "_blank"]] * 2
    expect(page.locator("#log img, #log script")).to_have_count(0)
    expect(page.get_by_role("log")).to_have_attribute("aria-live", "polite")
    assert not re.search(
        r"- (button|textbox|link)(:|$)", page.locator("body").aria_snapshot(), re.M
    )

    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    down = page.get_by_role("button", name="This did not help", pressed=True)
    expect(down).to_be_focused()
    page.reload()
    expect(down).to_be_visible()


def test_new_messages_leave_a_reader_where_they_are(person, visit):
    customer, staff = person().say("hello"), person(staff="a")
    staff.call("/api/staff/reply", {"thread": customer.thread, "text": "line\n" * 80})
    page = visit(customer.link())
    open_latest(page)
    expect(page.locator(".thumbs").last).to_be_in_viewport()
    page.locator("#scroll").evaluate("box => box.scrollTop = 10")
    staff.call("/api/staff/reply", {"thread": customer.thread, "text": "The end."})
    page.poll()
    expect(page.get_by_role("button", name="New messages")).to_be_visible()
    expect(page.locator("#scroll")).to_have_js_property("scrollTop", 10)
    press(page, "New messages")
    expect(answers(page).last).to_be_in_viewport()


def test_one_script_tag_gives_a_visitor_the_shop_s_chat(server, site, person, visit):
    page = visit(embed(site, server, 'data-shop="tea"'))
    launcher, chat = page.get_by_role("button", name="Tea help"), page.frame_locator("iframe")
    expect(launcher).to_have_css("background-color", "rgb(255, 213, 74)")
    expect(launcher).to_have_css("color", "rgb(0, 0, 0)")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(chat.locator("#text")).to_be_focused()
    expect(chat.get_by_role("heading")).to_have_text(["Tea help", "Ask us about tea."])
    assert chat.locator("#logo").evaluate("logo => logo.decode().then(() => true)")
    chat.get_by_role("button", name="Which tea is strongest?").click()
    expect(answers(chat)).to_have_count(1)
    page.keyboard.press("Escape")
    expect(launcher).to_be_focused()
    expect(page.locator("iframe")).to_be_hidden()

    page.reload()
    launcher.click()
    expect(answers(chat)).to_have_count(1)
    chat.locator("#text").fill("half a thought")
    customer = person(shop="tea")
    page.evaluate("addEventListener('frugal:expired', () => document.title = 'expired')")
    page.evaluate("frugalChat.signIn", customer.token(-5))
    expect(chat.get_by_role("link", name="Sign in")).to_have_attribute("href", f"{site.url}/login")
    expect(page).to_have_title("expired")
    page.evaluate("frugalChat.signIn", customer.token())
    expect(answers(chat)).to_have_count(1)
    expect(chat.locator("#text")).to_have_value("half a thought")
    assert thread_of(customer)


def test_a_site_that_is_not_allowed_gets_no_chat(server, site, visit):
    page = visit("about:blank")
    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.goto(embed(site, server, 'data-shop="tea"').replace("localhost", "127.0.0.1"))
    expect(page.get_by_role("button")).to_have_count(0)


def test_a_shop_without_visitors_asks_them_to_sign_in(server, visit):
    page = visit(f"{server.url}/chat?shop=closed")
    expect(page.get_by_role("alert")).to_contain_text("Please sign in")


def test_the_browser_s_language_is_where_the_page_and_the_conversation_start(person, visit):
    customer = person(shop="tea")
    page = visit(customer.link(), locale="de-AT")
    expect(page.locator("h1")).to_have_text("Teehilfe")
    write(page, customer.buy())
    expect(answers(page)).to_contain_text("Bestellung")
    expect(page.locator("#send")).to_have_text("Senden")


def test_each_domain_has_its_own_title(server, person, visit):
    page = visit(person(shop="fund").link())
    expect(page).to_have_title("Trading assistant")
    page.goto(f"{server.url}/chat?graph=hotel#token={person(shop='sample').token()}")
    expect(page).to_have_title("Front desk")
