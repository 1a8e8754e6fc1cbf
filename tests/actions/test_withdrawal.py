import pytest

from frugal.actions import actions, approvals
from frugal.storage import transcript


@pytest.fixture
async def waiting(agent, ask, say):
    await ask("cancel_order", order_id="1002")
    await say("yes")
    [action] = await agent.kit.db.run(actions.find, ("waiting",))
    return action


@pytest.mark.parametrize("thread", ["t", "another"])
@pytest.mark.parametrize("text", ["Do not cancel after all", "역시 취소하지 마세요"])
async def test_the_customer_withdraws_from_any_thread(
    agent, waiting, say, meaning, order, thread, text
):
    meaning.true = "nothing_else"
    report = await say(text, thread)
    assert "is withdrawn" in report["reply"] and report["pending"] is None
    assert "is withdrawn" in (await agent.kit.db.run(transcript.read, "sample", "t"))[-1]["content"]
    after = await approvals.settle(agent.kit, waiting, "desk", True)
    assert (after["status"], after["decided_by"]) == ("withdrawn", "customer")
    assert (await order("1002"))["status"] == "paid"


async def test_a_long_message_is_read_to_its_end(waiting, say, meaning, statuses):
    meaning.true = "nothing_else"
    await say("We talked it over at home. " * 100 + "I would like to keep the order.")
    assert "keep the order" in meaning.cases[-1] and await statuses() == ["withdrawn"]


async def test_dropping_a_later_proposal_leaves_it_waiting(waiting, ask, say, meaning, statuses):
    meaning.true = "keeps_1 decides"
    await ask()
    await say("Do not refund it after all")
    assert await statuses() == ["waiting", "dropped"]


async def test_the_stand_in_tells_two_requests_apart(agent, waiting, ask, say, statuses):
    await ask()
    agent.kit.models.provider.rules = None
    await say("Sí, adelante")
    await say("On second thought, don't cancel my order")
    assert await statuses() == ["withdrawn", "waiting"]


async def test_nobody_else_can(waiting, say, statuses):
    await say("Do not cancel after all", "theirs", customer="other")
    assert await statuses() == ["waiting"]


async def test_the_rest_of_the_message_is_answered(waiting, say, model, meaning, statuses):
    reply = (await say("Keep it, and tell me something about lighthouses"))["reply"]
    assert "is withdrawn" in reply and reply.endswith("Noted.")
    assert "is withdrawn" in str(model.requests[-1]["messages"]) and await statuses() == [
        "withdrawn"
    ]


async def test_a_button_withdraws_unless_staff_were_quicker(agent, waiting, press, ask, say):
    await approvals.settle(agent.kit, waiting, "desk", True)
    assert "submitted" in await press(waiting["id"], False)
    await ask()
    assert "is withdrawn" in await press((await say("yes"))["pending"]["id"], False)


async def test_one_that_was_approved_and_has_not_begun(agent, waiting, say, statuses, order):
    await agent.kit.db.run(actions.move, waiting, "approved", "staff:a")
    await say("Do not cancel after all")
    assert await statuses() == ["withdrawn"] and (await order("1002"))["status"] == "paid"


async def test_one_request_in_two_threads_waits_once_and_is_withdrawn(agent, ask, say, statuses):
    for thread in "ab":
        await ask(thread=thread)
    for thread in "ab":
        assert "staff need to approve" in (await say("yes", thread))["reply"]
    assert await statuses() == ["waiting", "dropped"]
    await approvals.withdraw_at_once(agent.kit, (await agent.kit.db.run(actions.find))[1])
    assert await statuses() == ["withdrawn", "dropped"]


async def test_four_that_wait_cost_one_call_a_message(telco, say, meaning, statuses):
    await telco.ask(*[("close_account", {"account_id": f"A{n}"}) for n in range(4)])
    await say("yes")
    meaning.true = "keeps_1 keeps_2 keeps_4 nothing_else"
    assert (await say("I would rather keep A2"))["model_calls"] == 1
    assert await statuses() == ["waiting", "waiting", "withdrawn", "waiting"]
