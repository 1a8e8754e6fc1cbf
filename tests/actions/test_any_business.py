"""Writes with no plan: one yes, in words, and the model goes on."""

import asyncio
import json
import time
from dataclasses import replace
from decimal import Decimal

import pytest

from frugal.actions import actions, approvals, gate, running
from frugal.conversations import retention
from frugal.errors import MayHaveRun, NotSent, ToolError
from frugal.models.errors import ModelError
from frugal.storage import transcript
from frugal.tools.plan import Plan
from frugal.tools.tool import CALL_ASKS, WORDS
from frugal.values import states_failure

pytestmark = pytest.mark.settings(
    shops={"sample": {"approval_limit": 20, "currency": "EUR"}}, models={"backoff": 0}
)
GOLD = "change_plan", {"line_id": "L1", "plan": "gold"}
SECRET = "postgres://admin:pw@db"


@pytest.fixture
def last(agent):
    async def read():
        action = (await agent.kit.db.run(actions.find))[-1]
        return action | {"codes": [each["code"] for each in action["reasons"] or ()]}

    return read


@pytest.fixture
def no_agent(agent, monkeypatch):
    """From now on, only the verifier answers."""
    complete = agent.kit.models.complete

    async def fail(*arguments, purpose, **options):
        if purpose != "verify":
            raise ModelError("down")
        return await complete(*arguments, purpose=purpose, **options)

    return lambda: monkeypatch.setattr(agent.kit.models, "complete", fail)


async def test_one_yes_and_the_cheap_model_tells_the_outcome(telco, say, model):
    asked = await telco.ask(("issue_credit", {"amount_eur": 19.5}))
    assert asked["reply"].startswith("Words [19.5].\nThe amount is 19.50 EUR.\nShall I go ahead?")
    model.then("You have your credit.")
    done = await say("Yes")
    assert (done["reply"], done["tier"], done["pending"]) == (
        "You have your credit.",
        "cheap",
        None,
    )
    assert telco.calls == [(19.5,)] and "R-1" in model.last_result


@pytest.mark.parametrize(
    ("outcome", "tier"), [(ToolError("No such plan."), "cheap"), (MayHaveRun("Lost."), "strong")]
)
async def test_the_cheap_model_tells_a_refusal_but_no_doubt(telco, say, outcome, tier):
    telco.outcome = outcome
    await telco.ask(GOLD)
    assert (await say("yes"))["tier"] == tier


async def test_each_write_says_that_calling_asks(agent, telco):
    schemas = {name: json.dumps(tool.schema) for name, tool in agent.kit.tools.items()}
    for name, asks, has_words in [
        ("issue_credit", True, True),
        ("bar_line", True, False),
        ("refund_order", True, False),
        ("resend_invoice", False, False),
        ("get_line", False, False),
    ]:
        assert (CALL_ASKS in schemas[name], WORDS in schemas[name]) == (asks, has_words)


async def test_the_operators_words_are_in_the_customers_language(telco, say, model):
    model.then(("bar_line", {"line_id": "L1"}))
    reply = (await say("Ich möchte mein Geld zurück, und bitte sperren Sie die Leitung"))["reply"]
    assert reply.startswith("Sperre L1.\nSoll ich")


async def test_a_call_with_no_words_goes_back_to_the_model(telco, say, model, statuses):
    model.then(GOLD)
    await say("I want my money back")
    assert WORDS in model.last_result and await statuses() == []


async def test_the_next_step_is_proposed_with_the_last_outcome(telco, say, model, statuses):
    await telco.ask(GOLD)
    model.then(*[("bar_line", {"line_id": "L2"})] * 2)
    asked = await say("yes")
    assert asked["reply"].startswith(
        "I have submitted this for you: Words ['L1', 'gold'].\nBar L2."
    )
    assert asked["tier"] == "strong" and await statuses() == ["done", "proposed"]


async def test_changes_to_one_record_are_confirmed_together(telco, say, statuses):
    reply = (await telco.ask(GOLD, ("bar_line", {"line_id": "L1"})))["reply"]
    assert reply.count("•") == 2 and reply.count("Shall I") == 1
    await say("yes")
    assert await statuses() == ["done", "done"]


async def test_a_plan_spends_a_call_only_on_what_else_was_asked(ask, say, model):
    model.verdict = '{"approve": true, "complete": false}'
    await ask("change_address", order_id="1002", address="1 Harbour Road")
    model.then("And we do wrap gifts.")
    reply = (await say("yes"))["reply"]
    assert reply.startswith("Done: ") and reply.endswith("wrap gifts.")


async def test_the_limit_is_on_a_customers_30_days(agent, telco, last):
    for thread, amount in enumerate([19, 19, 20, 1, -1]):
        await telco.credit(amount, f"t{thread}")
    assert telco.calls == [(19,), (1,)]
    assert (await last())["reasons"][0] == {
        "code": "limit",
        "amount": "1.00",
        "total": "21.00",
        "limit": "20",
    }
    long_ago = actions.actions.update().values(sent=time.time() - 31 * 24 * 3600)
    await agent.kit.db.run(lambda connection: connection.execute(long_ago))
    assert not (await telco.credit(18))["pending"]


async def test_erasing_a_thread_does_not_reset_the_limit(agent, telco, last):
    await telco.credit(19, "erased")
    await retention.erase(agent.kit.db, "sample", ["erased"], agent.delete_checkpoints)
    assert not await agent.kit.db.run(actions.find)
    assert (await telco.credit(2, "next"))["pending"]
    assert (await last())["reasons"][0]["total"] == "21.00"
    long_ago = gate.erased_payments.update().values(sent=time.time() - 31 * 24 * 3600)
    await agent.kit.db.run(lambda connection: connection.execute(long_ago))
    assert not (await telco.credit(18))["pending"]


async def test_an_erased_payment_goes_once_it_no_longer_counts(agent, telco):
    db, payments = agent.kit.db, gate.erased_payments
    await telco.credit(19, "erased")
    await retention.erase(db, "sample", ["erased"], agent.delete_checkpoints)
    for days_ago, kept in (29, 1), (31, 0):
        with db.begin() as connection:
            connection.execute(payments.update().values(sent=time.time() - days_ago * 24 * 3600))
        await retention.expire(db, agent.kit.settings, agent.delete_checkpoints)
        with db.begin() as connection:
            assert len(connection.execute(payments.select()).all()) == kept


async def test_an_amount_that_is_left_out_needs_staff(telco, last):
    await telco.credit(None)
    assert (await last())["codes"] == ["no_amount", "unread"]


@pytest.mark.parametrize(
    "outcome", [MayHaveRun(SECRET), ToolError(SECRET), RuntimeError(SECRET), {"error": SECRET}]
)
async def test_after_an_error_the_same_call_needs_staff(agent, telco, last, outcome):
    telco.outcome = outcome
    await telco.credit(5)
    first = await last()
    assert (await telco.credit(5.0, "another", reason="it never came"))["pending"]
    assert telco.calls == [(5,)] and (await last())["reasons"][0]["id"] == first["id"]


async def test_a_code_that_the_model_adds_does_not_hide_a_payment_in_doubt(telco, last):
    telco.outcome = MayHaveRun(SECRET)
    await telco.credit(5)
    assert (await telco.credit(5, reason="SLA"))["pending"]
    assert telco.calls == [(5,)] and "earlier" in (await last())["codes"]


@pytest.fixture
def planned(agent, say, model):
    """Confirm a payment of 15 EUR by a tool that has a plan, and returns JSON as text."""

    def plan(session):
        return Plan("Pay 15 EUR.", {}, Decimal(15), currency="EUR", only_currency=True)

    @agent.kit.tools.add(needs="customer", plan=plan)
    def pay(session):
        return '{"billing_ref": "X9"}'

    async def confirm():
        model.then(("pay", {}))
        await say("I want my money back", "planned")
        model.then("It is paid.")
        return await say("yes", "planned")

    return confirm


async def test_a_record_that_comes_as_text_is_not_shown(planned):
    assert (await planned())["reply"] == "It is paid."


@pytest.mark.settings(shops={"sample": {"approval_limit": 20}})
async def test_a_shop_with_no_currency_has_one_limit_for_all_its_tools(planned, telco, last):
    assert not (await planned())["pending"]
    assert (await telco.credit(15))["pending"] and "limit" in (await last())["codes"]


@pytest.mark.parametrize(
    ("outcome", "said"),
    [
        ({"billing_ref": "X9", "sum": 218.84000000000015}, "I have submitted"),
        ({"success": False}, "could not be done"),
        ({"ucp": {"status": "error"}}, "could not be done"),
        ("Error: no such plan", "could not be done"),
        (MayHaveRun(SECRET), "can't confirm"),
        (RuntimeError(SECRET), "can't yet tell"),
        (NotSent(SECRET), "staff need to approve"),
    ],
)
async def test_with_no_model_code_says_only_what_it_knows(telco, say, no_agent, outcome, said):
    telco.outcome = outcome
    await telco.ask(GOLD)
    no_agent()
    report = await say("yes")
    assert said in report["reply"] and "Done" not in report["reply"]
    for hidden in "change_plan", "X9", "218.84", SECRET, "no such plan":
        assert hidden not in report["reply"]


@pytest.mark.parametrize(
    ("result", "has_failed"),
    [
        ({"data": {"refund": {"success": False}}}, True),
        ({"ok": False}, True),
        ({"status": "FAILED"}, True),
        ({"errors": [{"message": "no"}]}, True),
        ({"success": True, "error": None, "errors": []}, False),
        ({"payments": [{"status": "error", "success": False}]}, False),
        ({"status": "cancelled", "payment": {"status": "failed"}}, False),
        ("Errors in your bill are corrected.", False),
    ],
)
def test_a_result_that_states_a_failure(result, has_failed):
    assert states_failure(result) == has_failed


async def test_a_tool_that_hangs_has_an_unknown_outcome(agent, telco, say, statuses, monkeypatch):
    @agent.kit.tools.add(needs="customer")
    async def hang(session):
        await asyncio.Event().wait()

    await telco.ask(("hang", {}))
    monkeypatch.setattr(running, "TOOL_SECONDS", 0.2)
    assert "can't yet tell" in (await say("yes"))["reply"] and await statuses() == ["unknown"]


async def test_an_action_waits_for_its_own_server(agent, telco, say, last):
    tools = agent.kit.tools
    tools["close_account"] = own = replace(tools["close_account"], server="first")
    await telco.ask(("close_account", {"account_id": "A1"}))
    await say("yes")
    tools["close_account"] = replace(own, server="second")
    after = await approvals.settle(agent.kit, await last(), "desk", True)
    assert (after["status"], (await last())["codes"], telco.calls) == (
        "waiting",
        ["not_started"],
        [],
    )
    tools["close_account"] = own
    assert (await approvals.settle(agent.kit, after, "desk", True))["status"] == "done"


async def test_a_record_that_cannot_be_read_needs_staff(telco, say, last):
    await telco.ask(("bar_line", {"line_id": "L9"}))
    assert (await say("yes"))["pending"] and (await last())["codes"] == ["unread"]


async def test_a_write_that_needs_nothing_runs_at_once(agent, telco, say, model, last):
    stored = []

    @agent.kit.tools.add(needs="nothing")
    async def note(session):
        stored.extend(await session.db.run(transcript.read, **session.place))

    calls = [("note", {}), ("resend_invoice", {"month": "May"})]
    model.then(calls, calls, "It is on its way.")
    report = await say("Tell me something about lighthouses")
    assert (report["reply"], report["tier"]) == ("It is on its way.", "strong")
    assert telco.calls == [("May",)] and "R-1" in model.last_result and stored[-1]["tool_calls"]
    trail = await agent.kit.db.run(actions.trail, action := await last())
    assert (trail[-1]["status"], telco.key) == ("done", action["id"]) and not model.side_requests


async def test_a_step_that_is_run_again_writes_once(agent, telco, say, model, monkeypatch):
    def die(*_):
        raise SystemError

    model.then(("resend_invoice", {"month": "May"}))
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        patch.setattr("frugal.turn.tools.result_message", die)
        await say("I want my money back")
    await agent.graph.ainvoke(
        None, {"configurable": {"thread_id": "sample/t", "frugal_forward_only": True}}
    )
    assert telco.calls == [("May",)] and "R-1" in model.last_result
