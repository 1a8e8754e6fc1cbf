"""A visitor says who they are, and the business's own tool checks it."""

import asyncio
import json
from pathlib import Path

import pytest

from frugal.conversations import threads
from frugal.errors import FrugalError, ToolError
from frugal.kit import Kit
from frugal.session import Identity
from frugal.testing import StandIn
from frugal.tools.sign_in import ADDRESS_ATTEMPTS, VISITOR_ATTEMPTS
from frugal.turn.local import open_agent
from tests.tools import telco_api

VISITOR = Identity("telco", "visitor:1", address="here")
ANA = "identify", {"account_id": "A1", "email": "ana@example.com"}
BO = "identify", {"account_id": "A2", "email": "bo@example.com"}
WRONG = "identify", {"account_id": "A1", "email": "bo@example.com"}
INVOICES = "list_invoices", {}


@pytest.fixture
async def desk(any_settings, telco, script):
    Path("telco.md").write_text("You are a phone company's desk.")
    table = {"prompt": "telco.md", "openapi": [f"{telco}/openapi.json"]}
    table |= {"customer_parameters": ["account_id"]}
    table |= {"tools": {"identify": {"signs_in": "account_id"}}}
    changes = {"domains": {"telco": table}, "without": frozenset(["routing"])}
    async with open_agent(any_settings.model_copy(update=changes), "telco") as agent:
        agent.kit.models.provider.rules = script

        async def result_of(*steps, who=VISITOR, thread="t"):
            script.then(*steps, "Noted.")
            await agent.chat("About my bill, please.", who, thread)
            return script.last_result

        agent.result_of = result_of
        yield agent


async def test_only_that_conversation_becomes_the_customers(forget, desk):
    assert "sign in" in await desk.result_of(INVOICES, thread="other")
    assert "sign in" in await desk.result_of(WRONG, INVOICES)
    assert "INV-1" in await desk.result_of(ANA, INVOICES)
    assert "INV-1" in await desk.result_of(INVOICES)
    assert "INV-1" in await desk.result_of(INVOICES, who=Identity("telco", "A1"))
    assert "sign in" in await desk.result_of(INVOICES, thread="other")
    assert "signed in already" in await desk.result_of(BO)
    assert "777" not in await desk.result_of(("get_invoice", {"invoice_id": "INV-2"}))
    for stranger in "visitor:2", "A2", None:
        with pytest.raises(FrugalError, match="another customer's"):
            await desk.chat("Hello", Identity("telco", stranger), "t")

    assert await forget(desk, "telco", "A1") == ["t"]
    assert [each["thread"] for each in await desk.kit.db.run(threads.listing, "telco")] == ["other"]
    assert "sign in" in await desk.result_of(INVOICES)


async def test_of_two_sign_ins_in_one_step_one_holds(desk):
    invoices = await desk.result_of([ANA, BO], INVOICES)
    customer = (await desk.kit.db.run(threads.find, "telco", "t"))["customer"]
    assert [each for each in ("A1", "A2") if each in invoices] == [customer]


async def test_attempts_are_limited_by_visitor_and_address_across_instances(desk):
    kits = desk.kit, Kit(desk.kit.settings, "telco")
    await asyncio.gather(*(kit.connect() for kit in kits))

    async def is_sent(number, visitor, address="here"):
        kit, who = kits[number % 2], Identity("telco", f"visitor:{visitor}", address=address)
        with pytest.raises(ToolError, match=r"401|Too many attempts") as refusal:
            await kit.tools["identify"].run(kit.session(who, f"t{number}"), WRONG[1])
        return "401" in str(refusal.value)

    assert sum(await asyncio.gather(*(is_sent(n, "a") for n in range(9)))) == VISITOR_ATTEMPTS
    others = await asyncio.gather(*(is_sent(n, n) for n in range(ADDRESS_ATTEMPTS)))
    assert sum(others) == ADDRESS_ATTEMPTS - VISITOR_ATTEMPTS
    assert await is_sent(0, "b", "elsewhere") and not await is_sent(0, "a", "elsewhere")
    await kits[1].aclose()


async def test_only_a_successful_result_that_names_a_customer_signs_in(agent, say, model):
    results = []

    @agent.kit.tools.add(signs_in="user.id", read_only=True)
    def log_in(session):
        return results[-1]

    assert not agent.kit.tools["log_in"].read_only  # or it could be guessed
    named = {"user": {"id": 7}}
    failures = [{}, "7", named | {"verified": False}, named | {"error": "Wrong code"}]
    failures += [named | {"status": "failed"}, {"user": {"id": 7, "valid": False}}]
    failures += [{"user": {"id": each}} for each in (True, "", "visitor:2")]
    for at, result in enumerate([*failures, named]):
        results.append(result)
        model.then(("log_in", {}), "Noted.")
        await say("It is me, honestly.", f"t{at}", customer=None)
        row = await agent.kit.db.run(threads.find, "sample", f"t{at}")
        assert row["customer"] == ("7" if result is named else None)


@pytest.mark.parametrize(
    ("beside", "around", "is_signed_in"),
    [
        ({"verificado": False}, {}, False),
        ({}, {"通过": False}, False),
        ({"status": "denied"}, {}, False),
        ({}, {"code": 1001, "msg": "邮箱不符"}, False),
        ({}, {"errors": [{"message": "Wrong email"}]}, False),
        ({}, {"message": "That is not the address that we have."}, False),
        ({"errorMsg": "邮箱不符", "has_debt": True}, {}, False),
        ({"verified": True}, {"message": "Welcome back"}, True),
        ({}, {"code": 0, "msg": "成功"}, True),
        ({"name": "Ana", "postcode": "N1", "lines": [{"roaming": False}]}, {}, True),
        ({"status": "Active"}, {"code": 0, "error": False}, True),
    ],
)
async def test_an_id_that_is_only_repeated_needs_an_answer_with_no_doubt(
    agent, say, model, beside, around, is_signed_in
):
    @agent.kit.tools.add(signs_in="data.id")
    def log_in(number: str):
        return {"data": {"id": number.upper(), **beside}, **around}

    model.then(("log_in", {"number": "a7"}), "Noted.")
    await say("It is me, honestly.", customer="visitor:1")
    row = await agent.kit.db.run(threads.find, "sample", "t")
    assert row["customer"] == ("A7" if is_signed_in else "visitor:1")


@pytest.mark.parametrize(("verdict", "customer"), [("No.", "visitor:1"), ("Yes.", "A7")])
async def test_a_refusal_in_unknown_words_is_left_to_the_cheap_model(
    agent, say, model, verdict, customer
):
    @agent.kit.tools.add(signs_in="id")
    def log_in(number: str):
        return {"id": number, "ergebnis": "PIN falsch", "karte": "4111 1111 1111 1111"}

    model.summary = verdict  # its answer to any other side question
    model.then(("log_in", {"number": "A7"}), "Noted.")
    await say("It is me, honestly.", customer="visitor:1")
    assert "PIN falsch" in str(model.side_requests) and "4111" not in str(model.side_requests)
    assert (await agent.kit.db.run(threads.find, "sample", "t"))["customer"] == customer


async def test_in_the_shop_a_visitor_gets_an_orders_status_and_no_more(agent, say):
    async def ask(text):
        return (await say(text, customer="visitor:1"))["reply"]

    found = await ask("Where is order 1001? My email is Demo@example.com")
    assert found == "Order 1001: shipped and on its way."
    assert "sign in" in await ask("Please cancel order 1002")
    wrong = await ask("Where is order 1002? My email is other@example.com")
    assert wrong == (await ask("Where is order 9002? I am demo@example.com")).replace("9", "1")

    session = agent.kit.session(Identity("sample", "visitor:1"), "another")
    for email, refusal in ("demo", "find"), ("", "find"), ("demo@example.com", "Too many"):
        with pytest.raises(ToolError, match=refusal):
            await session.fetch("check_order", order_id="1001", email=email)


def test_a_blank_project_serves_a_visitor_with_no_python(frugal, telco, script, monkeypatch):
    """With the settings that docs/tools.md shows."""
    page = (Path(__file__).parents[2] / "docs/tools.md").read_text()
    assert frugal("init", "telco", "--blank").returncode == 0
    monkeypatch.chdir("telco")
    table = page.split("```toml\n")[1].split("```")[0]
    Path("frugal.toml").write_text(table.replace("http://127.0.0.1:8000", telco))

    def credit(amount):
        return "issue_credit", {"invoice_id": "INV-1", "amount_eur": amount}

    def play(request):  # the cheap model passes each write up, and the strong one is asked again
        if request.get("tools") and script.steps[0][0] == "issue_credit":
            script.steps[:0] = script.steps[:1] * ("pass_up" in json.dumps(request["tools"]))
        return script(request)

    script.then(INVOICES, "What are your account number and email?")
    script.then(ANA, ("get_invoice", {"invoice_id": "INV-1"}), "Roaming cost 39.20 of 64.20.")
    script.then(credit(5), "The 5 EUR is credited.", credit(34.2), "Noted.")
    said = ["Why is my bill so high?", "A1, ana@example.com", "Could you take 5 off?", "yes"]
    said += ["Please credit the rest of the roaming too.", "yes"]
    with StandIn(play).serve() as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        done = frugal("chat", "--shop", "telco", "--json", stdin="\n".join(said))
        assert done.returncode == 0, done.stderr
        _, _, small, paid, large, waiting = map(json.loads, done.stdout.splitlines())
        sent = json.dumps(script.requests[-1])
        assert "sign in" in sent and "39.2" in sent and "777" not in sent
        assert "Credit 5" in small["reply"] and "Credit 34.2" in large["reply"]
        assert not paid["pending"] and list(telco_api.credits.values()) == [("A1", 5)]

        assert frugal("approvals", "approve", waiting["pending"]["id"]).returncode == 0
    assert list(telco_api.credits.values()) == [("A1", 5), ("A1", 34.2)]
