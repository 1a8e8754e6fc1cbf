import asyncio

import pytest

from frugal.actions import actions, approvals, staff, tickets
from frugal.conversations import desk
from frugal.errors import FrugalError
from frugal.notifications import outbox
from frugal.session import Identity
from frugal.storage import transcript
from frugal.turn.local import open_agent

ODD = "Tell me something about lighthouses"
PERSON = "I want to talk to a person"
BACK = "The assistant is back with you."


@pytest.fixture
def open_tickets(agent):
    return lambda: agent.kit.db.run(tickets.queue, "sample")


@pytest.fixture
def hand_back(agent):
    return lambda ticket=None: desk.hand_back(agent.kit, "sample", "t", ticket)


async def test_the_agent_is_quiet_until_staff_hand_back(agent, say, model, open_tickets, hand_back):
    await say("Where is order 1001?")
    assert "staff" in (await say(PERSON))["reply"]
    [ticket] = await open_tickets()
    assert "1001" in ticket["summary"] + ticket["facts"]

    await agent.kit.db.run(staff.answer, "sample", "t", "desk", "How can I help?")
    quiet = await say(ODD)
    assert (quiet["tier"], quiet["reply"], quiet["notices"]) == ("none", "", ["How can I help?"])
    assert not model.requests

    await hand_back(ticket["id"])
    assert (await say("thanks"))["notices"] == [BACK, "Noted."]
    asked = [each["content"] for each in model.requests[0]["messages"]]
    assert "How can I help?" in asked and asked.count(ODD) == 1


async def test_hand_back_answers_while_an_approval_waits(ask, say, hand_back):
    await ask()
    for text in "yes", PERSON, ODD:
        await say(text)
    await hand_back()
    after = await say("thanks")
    assert after["notices"] == [BACK, "Noted."] and after["pending"]


async def test_hand_back_closes_only_the_ticket_that_was_read(say, open_tickets, hand_back):
    await say(PERSON)
    [read] = await open_tickets()
    await hand_back(read["id"])
    assert (await say(PERSON))["notices"] == [BACK]
    with pytest.raises(FrugalError, match="closed"):
        await hand_back(read["id"])
    assert len(await open_tickets()) == 1


async def test_the_cheap_tier_hands_off_too(say, model, open_tickets):
    model.then(("hand_off", {"reason": "beyond me"}))
    assert (await say(ODD))["tier"] == "cheap"
    assert [each["reason"] for each in await open_tickets()] == ["beyond me"]


async def test_only_the_cheap_tier_can_pass_a_turn_up(say, model, open_tickets):
    model.then(("pass_up", {}))
    assert (await say(ODD))["tier"] == "strong" and not await open_tickets()
    assert ["pass_up" in str(request) for request in model.requests] == [True, False]


@pytest.mark.settings(without=["routing"])
async def test_without_routing_nothing_is_passed_up(say, model):
    await say(ODD)
    assert "pass_up" not in str(model.requests)


async def test_code_hands_off_only_on_a_plain_request(say, model, open_tickets):
    complaints = ["This is terrible service, I want to complain"] * 3
    for text in "退款要人工审核吗", "Try again, and if that fails I'd like a human.", *complaints:
        assert (await say(text))["reply"] and not await open_tickets()


@pytest.mark.parametrize(
    ("text", "true", "replies"),
    [
        ("不用转人工了", "still_waits", 1),
        ("상담원은 필요 없어요", "nothing_else", 1),
        (f"Skip it. {ODD}", "", 2),
    ],
)
async def test_the_customer_can_come_back(say, meaning, open_tickets, text, true, replies):
    await say(PERSON)
    meaning.true = "still_waits"
    assert (await say("Hello?"))["reply"] == ""
    meaning.true = true
    assert len((await say(text))["reply"].splitlines()) == replies and not await open_tickets()
    assert (await say(ODD))["reply"] == "Noted."


async def test_but_not_once_staff_have_answered(agent, say, press, open_tickets):
    await say(PERSON)
    assert await press("hand_off", False) == BACK
    await say(PERSON)
    await agent.kit.db.run(staff.answer, "sample", "t", "desk", "Here I am.")
    await press("hand_off", False)
    assert (await say("不用转人工了"))["reply"] == "" and await open_tickets()


async def test_staff_write_once_in_any_thread_and_stay_unnamed(any_settings):
    async with open_agent(any_settings) as agent:
        db, place = agent.kit.db, ("sample", "t")
        await agent.chat("hello", Identity("sample", "demo"), "t")
        sent = [db.run(staff.answer, *place, "desk-1", "Welcome.", "m1") for _ in range(4)]
        assert sum(await asyncio.gather(*sent)) == 1
        stored = str(await db.run(transcript.read, *place))
        assert stored.count("Welcome.") == 1 and "desk-1" not in stored
        assert await db.run(staff.authors, *place) == {"m1": "desk-1"}
        assert await db.run(staff.take, *place, "desk-2") == "desk-1"
        with pytest.raises(FrugalError, match="no thread"):
            await db.run(staff.answer, "north", "t", "desk-1", "Welcome.")


async def test_staff_see_how_things_stand_now(agent, ask, say, open_tickets):
    for thread in "earlier", "t":
        await say("Where is order 1003?", thread)
        await ask(thread=thread, amount=10)
        await say("yes", thread)
        await say(PERSON, thread)
        [action] = await agent.kit.db.run(actions.find, ("waiting",))
        await approvals.settle(agent.kit, action, "desk", True)
    ticket = (await open_tickets())[-1]
    assert ticket["actions"][-1]["status"] == "done" and "not done" not in ticket["facts"].lower()
    behind = await desk.background(agent.kit, "sample", "t")
    assert [each["record"]["refunded"] for each in behind["records"]] == [20]
    assert [(each["thread"], each["decided_by"]) for each in behind["decisions"]] == [
        ("earlier", "desk"),
        ("t", "desk"),
    ]


@pytest.mark.settings(max_steps=2)
async def test_a_hand_off_on_the_last_step_opens_a_ticket(say, model, open_tickets):
    model.then(("list_orders", {}), ("hand_off", {"reason": "beyond me"}))
    await say(ODD)
    assert [each["reason"] for each in await open_tickets()] == ["beyond me"]


async def test_thanks_are_no_request_and_facts_are_worded_for_staff(agent, say, model):
    model.then("We will waive the delivery fee.")
    await say("My parcel was left in the rain")
    await say("Thanks, agent!")
    assert not await agent.kit.db.run(tickets.queue, "sample")
    await say("agent")
    [ticket] = await agent.kit.db.run(tickets.queue, "sample")
    assert "The agent said: We will waive" in ticket["facts"]


@pytest.fixture
def write(agent):
    return lambda text: agent.kit.db.run(staff.answer, "sample", "t", "desk", text)


async def test_a_repeated_request_for_a_person_is_not_heard_again(say, open_tickets, hand_back):
    for text in PERSON, "Where is order 1001?", "a human", "转人工":
        await say(text)
    await hand_back()
    _, answer = (await say("thanks"))["notices"]
    assert "1001" in answer and not await open_tickets()

    for text in PERSON, PERSON:
        await say(text)
    await hand_back()
    assert (await say("thanks"))["notices"] == [BACK] and not await open_tickets()


async def test_the_model_reads_the_question_and_not_the_repeated_request(say, model, hand_back):
    for text in PERSON, ODD, "a human":
        await say(text)
    await hand_back()
    assert [e["content"] for e in model.requests[0]["messages"] if e["role"] == "user"][-1] == ODD


async def test_the_model_cannot_hand_it_straight_back(say, model, open_tickets, hand_back):
    for text in PERSON, "So where is that colleague of yours":
        await say(text)
    model.then(("hand_off", {}), "Let me try.")
    await hand_back()
    assert not await open_tickets()
    model.then(("hand_off", {}))
    assert (await say(ODD))["notices"] == [BACK, "Let me try."] and await open_tickets()


@pytest.mark.parametrize(("is_answered", "after"), [("no", ["Noted."]), ("yes", [])])
async def test_a_question_that_staff_skipped_is_answered(
    say, model, write, hand_back, is_answered, after
):
    await say(PERSON)
    await write("Hello")
    await say(ODD)
    await write("Over to the assistant.")
    await say("ok")
    model.summary = is_answered
    await hand_back()
    assert (await say("thanks"))["notices"] == [BACK, *after]
    assert not after or ODD in model.last_result


@pytest.mark.settings(shops={"sample": {"notify": ["${UNSET}"]}})
async def test_an_answer_to_staff_reaches_them_and_does_not_wait_for_good(
    agent, say, model, write, open_tickets
):
    def events():
        with agent.kit.db.begin() as connection:
            return len(connection.execute(outbox.select()).all())

    await say("hello")
    await write("Would you like the blue one?")
    assert not await open_tickets()
    for text in "The red one, please", ODD:
        assert (await say(text))["reply"] == ""
    assert len(await open_tickets()) == 1 and events() == 2 and not model.requests
    await agent.kit.db.run(lambda each: each.execute(tickets.tickets.update().values(opened=0)))
    assert (await say(ODD))["reply"] == f"{BACK}\nNoted." and not await open_tickets()
    assert (await say(ODD))["reply"] == "Noted."

    await say(PERSON)
    await write("Here I am.")
    assert events() == 2  # staff were told twice, and need no reminder


@pytest.mark.parametrize("visitor", [None, "visitor:1"])
async def test_a_visitor_is_asked_for_an_address(
    forget, agent, say, model, open_tickets, settings, visitor
):
    assert "email" not in (await say(PERSON, "signed in"))["reply"]
    model.then(("hand_off", {}))
    for thread, text in ("given", PERSON), ("declined", ODD):
        assert "email" in (await say(text, thread, visitor))["reply"]
    assert "zanzibar@" in (await say("Sure: zanzibar@exampel.com.", "given", visitor))["reply"]
    await say("Zanzibar@example.com", "given", visitor)
    assert (await say("I wrote to shop@example.com", "given", visitor))["reply"] == ""
    assert "All right" in (await say("No, thanks", "declined", visitor))["reply"]
    assert [each["email"] for each in await open_tickets()] == [None, "Zanzibar@example.com", ""]
    with pytest.raises(FrugalError, match="not an email"):
        await agent.kit.db.run(tickets.save_email, "sample", "declined", "a@b.co?cc=c@d.co")

    assert await forget(agent, "sample", "zanzibar@example.com") == ["given"]
    files = (path for path in settings.home.rglob("*") if path.is_file())
    assert not [path for path in files if b"anzibar" in path.read_bytes()]
