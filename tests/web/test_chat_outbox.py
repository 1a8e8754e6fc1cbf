"""What the shopper says or presses arrives, or stays marked as unsent."""

import re

import pytest
from playwright.sync_api import expect

from frugal.locales import Locales
from frugal.server.shown import shown
from frugal.storage import transcript
from tests.web.steps import STORY, answers, asked, button, open_latest, press, write

WITHDRAW = "Withdraw my request"


def test_withdraw_takes_effect_while_an_answer_is_being_written(server, person, visit):
    customer = person().await_refund()
    page = visit(customer.link())
    open_latest(page)
    server.provider.may_answer.clear()
    write(page, STORY)
    page.until(lambda: server.provider.held)
    press(page, WITHDRAW)
    expect(answers(page).last).to_contain_text("is withdrawn")
    assert customer.statuses() == ["withdrawn"]
    expect(page.locator("#send")).to_be_disabled()
    server.provider.words = "Once upon a time."
    server.provider.may_answer.set()
    expect(answers(page).last).to_have_text("Once upon a time.")
    expect(answers(page).filter(has_text="is withdrawn")).to_have_count(1)


def test_withdraw_offline_stays_marked_and_goes_when_it_can(person, visit):
    customer = person().await_refund()
    page = visit(customer.link())
    open_latest(page)
    expect(button(page, WITHDRAW)).to_be_visible()
    page.context.set_offline(True)
    press(page, WITHDRAW)
    write(page, "hello")
    expect(page.locator("#live .user")).to_have_text(
        [re.compile(f"{WITHDRAW}Not sent"), re.compile("helloNot sent")]
    )
    press(page, "New chat")
    assert customer.statuses() == ["waiting"]
    page.context.set_offline(False)
    page.until(lambda: customer.statuses() == ["withdrawn"])


def test_only_its_customer_withdraws_a_request(person):
    customer, staff = person().await_refund(), person(staff="a")
    [action] = staff.call("/api/staff/queue").json()["approvals"]
    for other in person(), staff, person(customer.claims.customer, shop="elsewhere"):
        assert other.call("/api/withdraw", {"action": action["id"]}).status_code == 404
    assert customer.statuses() == ["waiting"]


def test_a_yes_that_was_not_sent_does_not_go_with_later_words(person, visit):
    customer = person()
    page = visit(customer.say(f"refund order {customer.buy()}").link())
    open_latest(page)
    expect(button(page, "Yes")).to_be_visible()
    page.context.set_offline(True)
    press(page, "Yes")
    expect(page.locator("#live")).to_contain_text("Not sent")
    page.context.set_offline(False)
    write(page, "no")
    expect(answers(page).last).to_contain_text("nothing has been changed")
    press(page, "Discard")
    expect(page.locator("#live")).to_be_empty()
    assert customer.statuses() == ["dropped"]


@pytest.mark.parametrize("note", ["a prompt", "a hand-back"])
def test_retry_answers_a_failed_turn_that_also_had_a_note(server, person, visit, note):
    customer = person()
    if note == "a prompt":
        customer.say(f"refund order {customer.buy()}")
        server.provider.is_down = True
        customer.say(STORY)
    else:
        customer.say("I want to talk to a person", STORY)
        server.provider.is_down = True
        person(staff="a").call("/api/staff/close", {"thread": customer.thread}).raise_for_status()
    server.provider.is_down, server.provider.words = False, "Once upon a time."
    page = visit(customer.link())
    open_latest(page)
    press(page, "Retry")
    expect(answers(page).filter(has_text="Once upon a time.")).to_have_count(1)
    expect(asked(page).filter(has_text=STORY)).to_have_count(1)


def test_a_question_at_a_prompt_can_be_stopped(server, person, visit):
    customer = person()
    page = visit(customer.say(f"refund order {customer.buy()}").link(), own_clock=True)
    open_latest(page)
    page.clock.install()
    server.provider.may_answer.clear()
    write(page, "How long would that take?")
    page.until(lambda: server.provider.held)
    page.clock.fast_forward(4000)
    expect(page.locator("#status span")).to_have_text("Still working on it…")
    press(page, "Stop")
    expect(button(page, "Retry")).to_be_visible()
    expect(button(page, "Yes")).to_be_visible()
    assert customer.statuses() == ["proposed"]


def test_sizes_and_staff_s_sums_are_as_written(server, person, visit):
    server.provider.words = "It is **90*60*45cm**."
    customer = person().say(STORY)
    text = "# 2*99 + 3*8, _or_ see https://a.example/x"
    person(staff="a").call("/api/staff/reply", {"thread": customer.thread, "text": text})
    page = visit(customer.link())
    open_latest(page)
    expect(answers(page)).to_have_text(["It is 90*60*45cm.", text])
    expect(page.locator("#log strong")).to_have_text("90*60*45cm")
    expect(page.locator("#log a")).to_have_attribute("href", "https://a.example/x")


@pytest.mark.parametrize(
    ("text", "html"),
    [
        *(
            (each, each)
            for each in [
                "长*宽*高",
                "90cm*60cm*45cm",
                "(2+3)*4*(5+1)",
                "2*¥99 + 3*¥8",
                "x**2 + y**2",
                "138****5678 or j***n@x",
                "5* and 4* hotels",
            ]
        ),
        ("*Boil* it (*now*).", "<em>Boil</em> it (<em>now</em>)."),
        ("这是**重点**内容", "这是<strong>重点</strong>内容"),
        ("**5**kg, ***all***", "<strong>5</strong>kg, <em><strong>all</strong></em>"),
    ],
)
def test_stars_are_emphasis_only_around_words(text, html):
    assert shown(transcript.reply(text))["html"] == f"<p>{html}</p>\n"


def test_unsent_text_in_new_conversations_is_listed(person, visit):
    page = visit(person().link())
    expect(page.get_by_role("heading", level=2)).to_be_visible()
    page.context.set_offline(True)
    write(page, "one that failed")
    press(page, "New chat")
    page.locator("#text").fill("half a thought")
    press(page, "New chat")
    page.context.set_offline(False)
    page.reload()
    page.locator("#history").click()
    page.get_by_role("button", name="half a thought Draft").click()
    expect(page.locator("#text")).to_have_value("half a thought")
    page.locator("#history").click()
    page.get_by_role("button", name="one that failed Not sent").click()
    press(page, "Retry")
    expect(asked(page)).to_have_text(["one that failed"])


def test_a_short_message_goes_after_one_that_is_too_long(server, visit):
    page = visit(f"{server.url}/chat?shop=tea")
    write(page, "x" * 2001)
    expect(page.locator("#live")).to_contain_text("the limit is 2,000 characters")
    write(page, "hello")
    expect(asked(page)).to_have_text(["hello"])
    press(page, "Edit")
    expect(page.locator("#text")).to_have_value("x" * 2001)


def test_a_button_leaves_the_conversation_in_its_language(server, person, visit):
    customer = person().say("Hola, quiero hablar con una persona")
    page = visit(customer.link(), locale="en-GB")
    open_latest(page)
    press(page, "Back to the assistant")
    expect(answers(page).last).to_have_text(Locales().say("agent_back", "es"))


def test_a_visitor_who_is_handed_off_may_leave_an_email_address(server, person, visit):
    def ticket_of(page):
        write(page, "I want to talk to a person")
        expect(button(page, "No, thanks")).to_be_visible()
        return lambda: person(shop="tea", staff="a").call("/api/staff/queue").json()["tickets"][-1]

    page = visit(f"{server.url}/chat?shop=tea")
    ticket, field = ticket_of(page), page.get_by_label("Your email address")
    field.fill("ann@nowhere")
    press(page, "Save")
    expect(field).to_have_js_property("validationMessage", "Please check this address.")
    field.fill("ann@shop.example")
    press(page, "Save")
    expect(page.locator("#contact")).to_have_text("Staff can reach you at ann@shop.example.")
    assert ticket()["email"] == "ann@shop.example"

    press(page, "New chat")
    ticket = ticket_of(page)
    press(page, "No, thanks")
    expect(page.locator("#contact")).to_be_empty()
    page.reload()
    expect(page.locator("#status")).to_contain_text("staff will reply")
    expect(page.locator("#contact")).to_be_empty()
    assert not ticket()["email"]


def test_a_hand_off_goes_through_when_the_allowance_is_used_up(server, visit):
    for _ in range(3):  # this address's share of the shop's twelve
        server.visitor("small").say("hello")
    page = visit(f"{server.url}/chat?shop=small")
    write(page, "Could somebody from the shop ring me?")
    expect(page.locator("#live")).to_contain_text("too many messages")
    press(page, "Talk to a person")
    expect(page.locator("#status")).to_contain_text("staff will reply")
    press(page, "Retry")
    expect(asked(page).last).to_have_text("Could somebody from the shop ring me?")
