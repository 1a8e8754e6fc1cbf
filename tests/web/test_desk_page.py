"""The staff's desk, in Chromium."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from frugal.actions.actions import actions
from frugal.cli import build
from frugal.conversations import threads
from frugal.cost.ledger import turns
from frugal.locales import Locales
from frugal.session import Identity
from frugal.storage import transcript

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>'
A_PERSON = "I want to talk to a person"


@pytest.fixture
def desk(person, visit):
    def open_desk(customer=None, query="", **options):
        staff = person(staff="first", **({"shop": customer.claims.shop} if customer else {}))
        thread = f"thread={customer.thread}&" if customer else ""
        return visit(staff.link(f"desk?{thread}{query}"), **options)

    return open_desk


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def row(page, customer):
    return page.locator("#rows a", has_text=customer.claims.customer)


def write(page, text):
    page.locator("#text").fill(text)
    page.locator("#text").press("Enter")


def waiting(staff):
    return staff.call("/api/staff/queue").json()["approvals"]


def test_a_double_click_decides_only_what_was_read(person, desk):
    one, other = person().await_refund().await_refund(), person().await_refund()
    page = desk()
    expect(page.locator("#rows a")).to_have_count(2)
    row(page, one).click()
    place = button(page, "Approve").first
    place.hover()
    expect(place).to_be_enabled()
    box = place.bounding_box()
    page.mouse.dblclick(box["x"] + 9, box["y"] + 9, delay=150)
    expect(page.locator("#decisions .outcome")).to_contain_text("Done · Approved by first")
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    expect(button(page, "Approve")).to_be_enabled()
    assert (one.statuses(), other.statuses()) == (["done", "waiting"], ["waiting"])


def test_a_double_click_hands_back_only_one(person, desk):
    one, other = person().say(A_PERSON), person().say(A_PERSON)
    page = desk(one, "folder=hand_offs")
    button(page, "Hand back to the assistant").dblclick(delay=150)
    expect(page.locator("#decisions")).to_have_text("Handed back to the assistant.")
    expect(page.locator("#rows a")).to_have_text([re.compile(other.claims.customer)])

    # A click that was meant for an earlier hand-off does not end a later one.
    colleague = person(staff="second")
    [ticket] = colleague.call("/api/staff/queue").json()["tickets"]
    stale = {"thread": other.thread, "ticket": ticket["id"]}
    colleague.call("/api/staff/close", stale).raise_for_status()
    other.say(A_PERSON)
    assert colleague.call("/api/staff/close", stale).status_code == 409


def test_no_row_moves_under_the_pointer(person, desk):
    one, other, colleague = person().await_refund(), person().await_refund(), person(staff="second")
    page = desk()
    row(page, one).hover()
    colleague.call("/api/staff/decide", {"action": waiting(colleague)[0]["id"], "approve": True})
    page.poll()
    expect(page.locator("#rows .gone")).to_contain_text(one.claims.customer)
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#decisions")).to_contain_text("Approved by second")
    assert other.statuses() == ["waiting"]


def test_a_late_reject_shows_who_approved(person, desk):
    customer, colleague = person().await_refund(), person(staff="second")
    page = desk(customer)

    def beat_it(route):
        colleague.call("/api/staff/decide", route.request.post_data_json | {"approve": True})
        route.continue_()

    page.route("**/decide", beat_it)
    button(page, "Reject").click()
    expect(page.locator("#decisions")).to_contain_text("Done · Approved by second")
    expect(page.locator("#decisions")).to_contain_text("your click changed nothing")


def test_an_approval_that_fails_says_so_beside_the_record_as_it_is_now(person, desk):
    customer = person().await_refund()
    customer.change_order(status="delivered", amount=61)
    page = desk(customer)
    expect(page.locator("#background")).to_contain_text(re.compile("The record now.*61", re.S))
    button(page, "Approve").click()
    expect(page.locator("#decisions .outcome.warn")).to_contain_text("Failed · Approved by first")

    customer.thread = str(uuid.uuid4())
    customer.say(f"refund order {customer.order}", "yes")
    page.goto(f"{page.url.partition('?')[0]}?thread={customer.thread}")
    earlier = page.locator("#background section", has_text="Earlier decisions")
    expect(earlier).to_contain_text("Failed · Approved by first")


def test_an_approval_says_why_and_an_unknown_outcome_is_retried_by_name(server, person, desk):
    customer = person().await_refund()
    page = desk(customer)
    card = page.locator("#decisions .card")
    expect(card).to_contain_text(re.compile(f"customer confirmed.*refund_order.*{customer.order}"))
    expect(card).to_contain_text("staff approve every amount")

    def lose_the_answer(route):
        lost = actions.update().filter_by(thread=customer.thread).values(status="unknown")
        with server.db.begin() as connection:
            connection.execute(lost.values(reasons=[{"code": "unknown", "error": "TimeoutError"}]))
        route.continue_()

    page.route("**/decide", lose_the_answer, times=1)
    button(page, "Reject").click()  # it was meant for the action as it waited
    expect(card).to_contain_text("may have been done or paid")
    expect(button(page, "Approve")).to_have_count(0)
    assert customer.statuses() == ["unknown"]
    button(page, "Run it again").click()
    expect(card.locator(".outcome")).to_contain_text("Done")


def test_each_thread_has_its_own_draft(person, desk):
    one, other = person().say(A_PERSON), person(MARKUP).say(A_PERSON, MARKUP)
    page = desk(one, "folder=hand_offs")
    expect(page.locator("#log .user")).to_have_count(1)
    page.locator("#text").fill("for the first")
    row(page, other).click()
    expect(page.locator("#text")).to_have_value("")
    page.locator("#text").press("Enter")
    expect(page.locator("#log .user").last).to_contain_text(MARKUP)
    assert page.locator("body img, body script").count() == 0
    page.go_back()
    page.reload()
    expect(page.locator("#text")).to_have_value("for the first")
    page.locator("#text").press("Enter")
    expect(page.locator("#log .staff")).to_contain_text("for the first")
    assert "for the first" not in other.said("assistant")
    expect(row(page, one)).to_contain_text("Taken by first")


def test_a_reply_in_an_approval_s_thread_is_delivered_once(person, desk):
    customer = person().await_refund()
    page = desk(customer)
    expect(button(page, "Approve")).to_be_visible()
    page.route("**/api/messages*", lambda route: route.abort())
    page.route("**/reply", lambda route: (route.fetch(), route.abort()), times=1)
    write(page, "One moment.")
    with page.expect_response("**/reply"):
        button(page, "Retry").click()
    page.unroute("**/api/messages*")
    page.poll()
    expect(page.locator("#log .staff")).to_have_count(1)
    expect(page.locator("#live")).to_be_empty()
    assert customer.said("assistant").count("One moment.") == 1


def test_refused_customers_are_counted(person, desk):
    for _ in range(2):
        customer = person(shop="tight").say("Tell me a story", "Tell me another story")
    page = desk(customer)
    expect(page.locator("#refusing")).to_contain_text("being refused. Customers: 2. Messages: 4.")
    page.get_by_role("link", name="Spend").click()
    expect(page.locator(".bar.warn")).to_contain_text("Today")
    expect(page.locator(".figure", has_text="without a person")).to_contain_text("person0%")
    expect(page.locator(".figure", has_text="Refused")).to_have_text("Refused2")
    page.locator(".figure").get_by_role("link", name="Refused").click()
    expect(page.locator("#rows a")).to_have_count(2)
    row(page, customer).click()
    page.get_by_role("link", name="Turns and costs").click()
    expect(page.locator(".turn").first).to_contain_text("a budget is used up")

    page = desk(person(shop="terse").say("Tell me a story"), "view=spend")
    expect(page.locator("#spend p")).to_contain_text(re.compile("one conversation.*Customers: 1"))


def test_each_turn_is_beside_its_message(server, person, desk, monkeypatch):
    customer = person()
    server.provider.words = "Noted."
    customer.say("Tell me story 1")
    server.provider.is_down = True
    customer.say("Tell me story 2")
    server.provider.is_down = False
    customer.say(*(f"Tell me story {number}" for number in range(3, 15)))
    page = desk(customer, "turns=1")
    asked = page.locator("#log .user")
    expect(asked.locator(".turn")).to_have_count(14)
    expect(asked.nth(1).locator(".call").first).to_contain_text("500")
    for number in 1, 13:
        message = asked.nth(number - 1)
        expect(message).to_contain_text(re.compile(rf"story {number}Turn {number}.*gpt.*\$0\.0"))
        message.locator("summary", has_text="· agent ·").last.click()
        expect(message.locator("pre").first).to_contain_text("system")
        expect(message.locator("pre").last).to_contain_text(f"Tell me story {number}")

    def requests():
        staff, thread = person(staff="first"), customer.thread
        return staff.call(f"/api/staff/request?thread={thread}&key={calls[0]['request']}").json()

    calls = (
        person(staff="first").call(f"/api/staff/inspect?thread={customer.thread}").json()["calls"]
    )
    assert requests()
    monkeypatch.setenv("FRUGAL_HOME", str(server.folder / ".frugal"))
    who = "--shop", customer.claims.shop, "--customer", customer.claims.customer
    with ThreadPoolExecutor() as aside:  # Playwright has this thread's event loop
        assert aside.submit(CliRunner().invoke, build(), ["forget", *who]).result().exit_code == 0
    assert requests() is None
    page.reload()
    expect(page.get_by_text("Choose a conversation.")).to_be_visible()


def test_a_hand_off_s_facts_have_the_real_status(person, desk):
    customer = person().await_refund().say(A_PERSON)
    page = desk(customer)
    button(page, "Approve").click()
    expect(page.locator("#decisions .outcome")).to_contain_text("Done")
    expect(button(page, "Hand back to the assistant")).to_be_visible()
    assert not re.search("not done|waiting", page.locator("#decisions").text_content(), re.I)


def test_an_expired_token_asks_to_sign_in(person, desk):
    customer, staff = person().say(A_PERSON), person(staff="first")
    page = desk(customer)
    expect(page.locator("#log .user")).to_have_count(1)
    page.locator("#text").fill("my draft")
    page.route("**/api/staff/**", lambda route: route.fulfill(status=401))
    page.poll()
    expect(page.get_by_role("dialog")).to_contain_text("Sign in")
    expect(page.locator("#wrong-token")).to_be_hidden()
    page.unroute("**/api/staff/**")
    customer.say("anyone there?")
    page.get_by_label("Token", exact=True).fill(staff.link())
    button(page, "Sign in").click()
    expect(page.locator("#log .user").last).to_contain_text("anyone there?")
    expect(page.locator("#text")).to_have_value("my draft")

    page.goto(customer.link("desk"))
    expect(page.get_by_role("dialog")).to_contain_text("not for staff", use_inner_text=True)
    page.get_by_label("Token", exact=True).fill("密码")
    with page.expect_response("**/api/me*"):
        button(page, "Sign in").click()
    expect(page.locator("#wrong-token")).to_be_visible()


def test_the_inbox_is_searched_and_paged_on_a_phone(server, person, desk):
    customer = person().say("Is 100% of it Ceylon?", A_PERSON)
    with server.db.begin() as connection:
        for number in range(40):
            who, said = Identity(customer.claims.shop, f"n{number}"), {"id": "1"}
            message = {"role": "user", "content": "1000 cups", "meta": said}
            threads.create(connection, who, f"t{number}", "shop")
            transcript.append(connection, who.shop, f"t{number}", [message])
    page = desk(query="folder=all", width=320)
    expect(page.locator("#rows a")).to_have_count(30)
    page.get_by_role("link", name="Next page").click()
    page.reload()
    expect(page.locator("#rows a")).to_have_count(11)
    expect(row(page, customer)).to_contain_text(re.compile("Unread.*Waiting 0 min"))
    page.get_by_role("searchbox").fill("100% OF")
    page.keyboard.press("Enter")
    expect(page.locator("#rows a")).to_have_count(1)
    row(page, customer).click()
    button(page, "Take").click()
    page.get_by_role("link", name="Details").click()
    expect(button(page, "Hand back to the assistant")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.locator("#bar").get_by_role("link", name="Inbox").click()
    expect(row(page, customer)).to_contain_text("Taken by first")
    expect(row(page, customer)).not_to_contain_text("Unread")


def test_spend_gives_a_total_and_whole_days_and_names_unknown_prices(server, person, desk):
    customer = person().say("Tell me a story", "Tell me another story")
    with server.db.begin() as connection:
        connection.exec_driver_sql(
            "UPDATE frugal_ledger SET unpriced = 1, picodollars = 0, model = 'own-model'"
            " WHERE rowid = (SELECT max(rowid) FROM frugal_ledger WHERE thread = ?)",
            (customer.thread,),
        )
        unpriced = turns.update().filter_by(thread=customer.thread)
        connection.execute(unpriced.values(full={"usd": None}, saved={}))
    page = desk(query="view=spend")
    expect(page.locator(".figure", has_text="full history")).to_contain_text("price unknown")
    expect(page.locator(".bar", has_text="Today")).to_contain_text("price unknown")
    total = page.locator(".figure", has_text="Total")
    expect(total).to_contain_text(re.compile(r"at least \$0\.0.*price is unknown: 1"))
    expect(page.locator(".bar", has_text="own-model")).to_contain_text("price unknown")
    expect(page.locator("section", has_text="By day").locator(".bar")).to_have_count(30)


def test_a_search_looks_everywhere_and_shows_its_match(person, desk):
    one = person().say("Hello, this is Émile", "The teapot that you sent me is cracked", "hello")
    person().say("Is the teapot blue?")
    page = desk()
    for words, marked in ("ÉMILE", ["Émile"]), ("cracked teapot", ["teapot", "cracked"]):
        page.get_by_role("searchbox").fill(words)
        page.keyboard.press("Enter")
        expect(row(page, one).locator("mark.hit")).to_have_text(marked)
        expect(page.locator("#rows a")).to_have_count(1)


def test_staff_write_first_and_hand_back_with_a_question_open(server, person, desk):
    customer = person().say("hello")
    page = desk(customer, "folder=hand_offs")
    expect(page.locator("#log .user")).to_have_count(1)
    write(page, "Would you like the blue one?")
    expect(page.locator("#log .staff")).to_have_count(1)
    customer.say("The red one, please", f"where is order {customer.buy()}?", A_PERSON)
    assert customer.said("assistant")[-1] == "Would you like the blue one?"
    page.poll()
    expect(row(page, customer)).to_contain_text("Waiting")
    write(page, "Red it is.")
    expect(page.locator("#log .staff")).to_have_count(2)
    button(page, "Hand back to the assistant").click()
    expect(page.locator("#log .assistant").last).to_contain_text(customer.order)
    expect(page.locator("#decisions")).to_have_text("Handed back to the assistant.")


def test_a_reply_that_fails_behind_another_thread_is_marked(person, desk):
    one, other, held = person().say(A_PERSON), person().say(A_PERSON), []
    page = desk(one, "folder=hand_offs")
    expect(page.locator("#log .user")).to_have_count(1)
    page.route("**/reply", lambda route: held.append(route), times=1)
    write(page, "One moment.")
    row(page, other).click()
    page.until(lambda: held)
    held[0].abort()
    expect(row(page, one)).to_contain_text("Not sent")
    page.get_by_role("link", name="A reply was not sent").click()
    expect(page.locator("#decisions")).to_contain_text("A reply was not sent")
    expect(button(page, "Hand back to the assistant")).to_have_count(0)
    button(page, "Retry").click()
    expect(button(page, "Hand back to the assistant")).to_be_visible()
    assert one.said("assistant").count("One moment.") == 1


def test_a_rated_down_reply_is_found_and_corrected(person, desk):
    question, answer = "Do you wrap gifts?", "Yes, in red paper."
    customer, other = person().say(question), person().say(question)
    reply = customer.call(f"/api/messages?thread={customer.thread}").json()["messages"][-1]
    customer.call("/api/rate", {"thread": customer.thread, "message": reply["id"], "up": False})
    page = desk(query="folder=all")
    expect(row(page, customer)).to_contain_text("Rated not helpful")
    page.get_by_role("link", name="Rated down").click()
    expect(page.locator("#rows a")).to_have_count(1)
    row(page, customer).click()
    button(page, "Add to the FAQ").click()
    expect(page.get_by_label("The question")).to_have_value(question)
    page.get_by_label("The right answer").fill(answer)
    button(page.get_by_role("dialog"), "Add to the FAQ").click()
    expect(button(page, "Added to the FAQ")).to_be_visible()
    other.thread = str(uuid.uuid4())
    assert answer in other.say(question).said("assistant")[-1]


def test_a_visitor_s_address_and_a_colleague_s_claim_are_shown(server, person, visit):
    visitor = server.visitor("tea").say("Do you sell samovars?", A_PERSON, "pat@example.com")
    colleague = person(shop="tea", staff="second")
    colleague.call("/api/staff/reply", {"thread": visitor.thread, "text": "Not yet."})
    page = visit(person(shop="tea", staff="first").link(f"desk?thread={visitor.thread}"))
    address = page.locator("#decisions").get_by_role("link")
    expect(address).to_have_attribute("href", "mailto:pat@example.com")
    expect(page.locator("#taken")).to_contain_text("second has taken this conversation")
    button(page, "Add to the FAQ").first.click()
    expect(page.get_by_label("The question")).to_have_value("Do you sell samovars?")
    expect(page.get_by_label("The right answer")).to_have_value("Not yet.")


def test_a_hidden_tab_s_title_keeps_count(person, desk):
    page = desk(query="view=spend", own_clock=True)
    expect(page.locator("#who")).to_contain_text("first")
    page.clock.install()
    page.add_init_script("Object.defineProperty(document, 'hidden', { value: true })")
    page.reload()
    expect(page.locator("#spend")).to_contain_text("Budgets")
    person().say(A_PERSON)
    page.clock.run_for(5000)
    expect(page).to_have_title("(1) Desk")


def test_the_desk_is_wholly_translated(person, desk):
    customer = person("顾客")
    customer.say(f"订单{customer.buy()}我要退款", "确认", "转人工")
    page = desk(customer, "turns=1", locale="zh-CN")
    expect(page.locator(".turn")).to_have_count(3)
    expect(page.locator("#decisions .card")).to_have_count(2)
    # What is left after data (names, models, records) has gone is the page's own words.
    data = "#who, select, #background, .call summary, div.call, .words, details"
    page.locator(data).evaluate_all("nodes => nodes.forEach(node => node.hidden = true)")
    assert re.findall(r"\b[A-Za-z]{4,}", page.locator("body").inner_text()) == []


def test_every_language_has_every_word_with_its_placeholders():
    locales = Locales()
    english = locales.page("en")
    del english["reasons"]
    for language in locales.languages.keys() - {"en"}:
        words = locales.page(language)
        assert words["reasons"].keys() == locales.page("zh")["reasons"].keys()
        assert sum(words[key] == text for key, text in english.items()) < 8
        for original, text in [
            *((v, words[k]) for k, v in english.items()),
            *words["reasons"].items(),
        ]:
            assert set(re.findall(r"\{\w+}", original)) == set(re.findall(r"\{\w+}", text))


def test_the_demo_s_link_chats_and_leads_to_the_desk(server, person, visit):
    page = visit(re.search(r"Open the demo: (\S+)", server.log.read_text())[1])
    button(page, "Refund order 1007").click()
    button(page, "Yes").click()
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Desk").click()
    opened.value.locator("#rows a", has_text="1007").click()
    button(opened.value, "Approve").click()
    expect(page.locator("#log .notice").last).to_contain_text("Done")

    page.goto(person(staff="first").link("chat"))  # the first release's link for staff
    expect(page).to_have_url(re.compile("/desk"))
    expect(page.locator("#who")).to_contain_text("first")
