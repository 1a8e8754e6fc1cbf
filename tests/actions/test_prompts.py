"""A yes holds only for what the customer was shown."""

import random

import pytest

from frugal.actions import actions, approvals, prompts, staff
from frugal.models.errors import ModelError
from frugal.storage import transcript
from tests.conftest import latest

pytestmark = pytest.mark.settings(shops={"sample": {"approval_limit": 100}}, models={"backoff": 0})


@pytest.fixture
def prompt_id(agent):
    async def read():
        prompt, *_ = await latest(agent, "reply")
        assert prompt["meta"]["confirm"]
        return prompt["meta"]["id"]

    return read


@pytest.mark.parametrize("word", ["Yes!", "确认", "Sí", "oui", "Ja, bitte", "sim", "はい"])
async def test_a_plain_yes_asks_no_model_what_it_means(ask, say, meaning, statuses, word):
    await ask()
    await say(word)
    assert (await statuses(), meaning.cases) == (["done"], [])


@pytest.mark.parametrize(
    ("true", "status"),
    [("confirms_1 decides nothing_else", "done"), ("decides", "dropped")],
)
async def test_any_other_answer_counts_only_on_a_clear_yes(
    ask, say, meaning, statuses, true, status
):
    meaning.true = true
    await ask()
    reply = (await say("네, 환불해 주세요"))["reply"]
    assert await statuses() == [status]
    assert ("haven't gone ahead" in reply) == (status == "dropped")
    await say("yes")
    assert await statuses() == [status]


@pytest.mark.parametrize("true", ["", None])
async def test_a_question_is_answered_and_the_prompt_stands(
    ask, say, model, meaning, statuses, true
):
    meaning.true = true
    prompt = (await ask())["reply"]
    model.then("Three days. Is that all right?")
    assert (await say("How long would it take?"))[
        "reply"
    ] == f"Three days. Is that all right?\n{prompt}"
    await say("yes")
    assert await statuses() == ["done"]


async def test_the_prompt_stands_while_the_provider_is_down(agent, ask, say, statuses, monkeypatch):
    async def fail(*_, **__):
        raise ModelError("down")

    await ask()
    with monkeypatch.context() as patch:
        patch.setattr(agent.kit.models, "complete", fail)
        assert "try again" in (await say("Yes, that is what I would like"))["reply"]
    await say("yes")
    assert await statuses() == ["done"]


async def test_a_yes_holds_only_for_the_last_prompt(ask, say, meaning, statuses):
    await ask()
    reply = (await ask("change_address", order_id="1002", address="1 Harbour Road"))["reply"]
    assert reply.startswith("I haven't gone ahead with this: Refund")
    await say("yes")
    assert await statuses() == ["dropped", "done"]


async def test_a_no_needs_no_model(ask, say, statuses):
    await ask()
    assert (await say("Nein, danke"))["model_calls"] == 0 and await statuses() == ["dropped"]


@pytest.mark.parametrize("dies", ["before the prompt is stored", "before it is delivered"])
async def test_a_resent_ok_gets_the_prompt(agent, say, model, statuses, monkeypatch, dies):
    model.then("Shall I refund order 1003?", ("refund_order", {"order_id": "1003"}))
    await say("I want my money back")
    append = transcript.append

    def die(*_, **__):
        raise SystemError

    def die_at_prompt(connection, shop, thread, new):
        is_prompt = any(each.get("meta", {}).get("confirm") for each in new)
        return (die if is_prompt else append)(connection, shop, thread, new)

    with monkeypatch.context() as patch, pytest.raises(SystemError):
        if "stored" in dies:
            patch.setattr(transcript, "append", die_at_prompt)
        else:
            patch.setattr(agent.saver, "aput", die)
            patch.setattr(agent.saver, "aput_writes", die)
        await say("ok")
    assert "to confirm" in (await say("ok"))["reply"] and await statuses() == ["proposed"]
    await say("ok")
    assert await statuses() == ["done"]


async def test_a_yes_that_may_answer_staff_gets_the_prompt_again(agent, ask, say, statuses):
    await ask()
    await agent.kit.db.run(staff.answer, "sample", "t", "desk", "Would you take a voucher?")
    assert "to confirm" in (await say("yes"))["reply"] and await statuses() == ["proposed"]


async def test_a_late_yes_is_told_that_the_prompt_has_expired(ask, say, statuses, monkeypatch):
    await ask()
    monkeypatch.setattr(prompts, "CONFIRM_WITHIN_SECONDS", 0)
    assert "expired" in (await say("yes"))["reply"] and await statuses() == ["dropped"]


@pytest.mark.parametrize("text", ["yes, refund it", "just the first"])
async def test_a_yes_to_one_of_two_names_the_other(say, model, meaning, statuses, text):
    meaning.true = "confirms_1 decides nothing_else"
    model.then([("refund_order", {"order_id": "1003"}), ("cancel_order", {"order_id": "1002"})])
    await say("I want my money back")
    reply = (await say(text))["reply"]
    assert await statuses() == ["done", "dropped"]
    assert "Done: Refund" in reply and "gone ahead with this: Cancel order 1002" in reply


async def test_a_button_answers_only_its_own_prompt(ask, press, prompt_id, statuses, order):
    await ask(amount=10)
    stale = await prompt_id()
    await ask(amount=20)
    assert "20.00" in await press(stale, True) and await statuses() == ["dropped", "proposed"]
    current = await prompt_id()
    for _ in range(2):
        assert "20.00" in await press(current, True)
    assert (await order())["refunded"] == 20


async def test_a_button_cannot_reach_another_thread(agent, ask, press, statuses):
    await ask()
    [action] = await agent.kit.db.run(actions.find)
    assert "expired" in await press(action["id"], True, thread="another")
    assert "nothing has been changed" in await press(action["id"], False)
    assert await statuses() == ["dropped"]


async def test_a_yes_with_nothing_proposed_reaches_the_agent(say, model, meaning):
    model.then("Shall I go on?", "Going on.")
    await say("Tell me something about lighthouses")
    assert (await say("yes"))["reply"] == "Going on." and not meaning.cases


@pytest.mark.parametrize("seed", range(3))
async def test_in_any_order_only_what_was_just_shown_is_paid(agent, ask, say, order, seed):
    chance, db = random.Random(seed), agent.kit.db
    shown, agreed = {}, set()  # the amount that each thread was last asked about
    for amount in range(1, 25):
        thread, step = chance.choice("ab"), chance.choice(["yes", "yes", "yes", "no", "hm"])
        if chance.random() < (0.2 if thread in shown else 0.8):
            asks = (
                "to confirm" in (await ask(thread=thread, order_id="1007", amount=amount))["reply"]
            )
            shown[thread] = amount if asks else None
        else:
            asked = shown.get(thread) if step == "hm" else shown.pop(thread, None)
            agreed |= {asked} if step == "yes" else set()
            await say(step, thread)
        for action in await db.run(actions.find, ("waiting",)):
            await approvals.settle(agent.kit, action, "desk", chance.random() < 0.5)
    paid = [float(each["arguments"]["amount"]) for each in await db.run(actions.find, ("done",))]
    assert paid and set(paid) <= agreed and (await order("1007"))["refunded"] == sum(paid)


async def test_a_step_that_is_run_again_proposes_once(agent, ask, say, statuses):
    await ask()
    [first] = await agent.kit.db.run(actions.find)
    again = first | {"id": "again", "prompt": "never stored"}
    await agent.kit.db.run(prompts.propose, approvals.session_of(agent.kit, first), again)
    assert await statuses() == ["dropped", "proposed"]
    assert (await say("yes"))["reply"].count("1003") == 1


async def test_a_first_turn_that_dies_has_shown_nothing(agent, ask, say, statuses, monkeypatch):
    def die(*_, **__):
        raise SystemError

    with monkeypatch.context() as patch, pytest.raises(SystemError):
        patch.setattr(agent.saver, "aput", die)
        patch.setattr(agent.saver, "aput_writes", die)
        await ask()
    assert "to confirm" in (await say("ok"))["reply"] and await statuses() == ["proposed"]
    await say("ok")
    assert await statuses() == ["done"]


async def test_a_question_beside_a_yes_is_answered_too(ask, say, model, meaning, statuses):
    meaning.true = "confirms_1 decides"
    await ask()
    model.then("We do wrap gifts.")
    reply = (await say("Yes, go on. And do you wrap gifts?"))["reply"]
    assert await statuses() == ["done"]
    assert reply.startswith("Done: Refund")
    assert reply.endswith("We do wrap gifts.")
