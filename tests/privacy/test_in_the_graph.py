import re
from decimal import Decimal

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from app.domains.shop.backend import backend_for
from frugal.actions import staff
from frugal.errors import ToolError
from frugal.shop.store import orders
from frugal.storage import transcript
from frugal.tools.plan import Plan
from frugal.tools.registry import Registry
from frugal.turn import arrival
from graphs.agent import wire

PAYING = "About lighthouses: charge 4111 1111 1111 1111, CVV 737"
ADDRESS = "1 Harbour Road, tel. 020 7946 0958"


async def test_a_card_reaches_neither_provider_nor_disk(say, model, settings):
    await say(PAYING)
    assert "[card ending 1111], CVV ***" in str(model.requests) and "4111" not in str(
        model.requests
    )
    files = [path for path in settings.home.rglob("*") if path.is_file()]
    assert not any(b"4111 1111" in path.read_bytes() for path in files)


async def test_nor_the_checkpoint_of_the_input(agent, model):
    saver, blocks = InMemorySaver(), [{"type": "text", "text": PAYING}]
    given = {"messages": [{"role": "user", "content": blocks}]}
    await wire(agent.kit, saver).ainvoke(given, {"configurable": {"thread_id": "t"}})
    stored = str((saver.storage, saver.writes, saver.blobs))
    assert "card ending 1111" in stored and "4111 1111" not in stored


async def test_what_staff_write_is_masked_too(agent, say, model):
    await say("About lighthouses")
    await agent.kit.db.run(staff.answer, "sample", "t", "staff", "Is it 4111 1111 1111 1111?")
    *_, written = await agent.kit.db.run(transcript.read, "sample", "t")
    assert written["content"] == "Is it [card ending 1111]?"


async def test_and_so_is_the_record_in_a_plan(agent, say, model):
    def plan():
        return Plan("Renew it.", {}, Decimal(0), record={"paid_with": "4111 1111 1111 1111"})

    @agent.kit.tools.add(plan=plan)
    def renew():
        return "Renewed."

    model.then(("renew", {}))
    await say("I want my money back")
    assert "Renewed." in (await say("yes"))["reply"]
    verified = str(model.side_requests)
    assert "card ending 1111" in verified and "4111 1111" not in verified


OWN = "5555555555554444", "4012", "4013", "4014", "4029"  # the last four make a card's number too


@pytest.mark.parametrize(("customer", "spared"), [("demo", OWN), ("visitor:1", OWN[:1])])
async def test_the_shops_own_ids_are_spared(agent, say, model, customer, spared):
    rows = [{"order_id": each, "customer": "demo", "status": "paid"} for each in OWN]
    await agent.kit.db.run(orders.save, "sample", rows)
    await say(f"On lighthouses: {OWN[0]}, {' '.join(OWN[1:])}, 4111111111111111", customer=customer)
    said = (await agent.kit.db.run(transcript.read, "sample", "t"))[0]["content"]
    assert tuple(each for each in OWN if f" {each}," in said or f" {each} " in said) == spared
    assert said.endswith("[card ending 1111]")


async def test_a_result_loses_its_cards_and_teaches_its_ids(agent, say, model, settings):
    tools = Registry()

    @tools.add(read_only=True, personal=True)
    def get_booking(session, name: str):
        """A booking."""
        if name == "declined":
            raise ToolError("Card 4111111111111111 was declined.")
        return {"booking_id": OWN[0], "paid_with": "Visa 4111 1111 1111 1111"}

    agent.kit.tools.update(tools)
    model.then([("get_booking", {"name": name}) for name in ("a", "declined")], "Found.", "Noted.")
    await say("On lighthouses")
    await say(f"On lighthouses, move {OWN[0]}")
    assert model.requests[-1]["messages"][-1]["content"].endswith(OWN[0])
    assert str(model.requests[-1]).count("[card ending 1111]") == 2
    files = [path for path in settings.home.rglob("*") if path.is_file()]
    assert not any(re.search(b"4111 ?1111", path.read_bytes()) for path in files)


async def test_a_message_past_the_limit_is_refused_without_being_searched(agent, monkeypatch):
    monkeypatch.delattr(arrival, "has_card")
    saver, given = InMemorySaver(), {"messages": [("user", "4111111111111111 " * 120_000)]}
    state = await wire(agent.kit, saver).ainvoke(given, {"configurable": {"thread_id": "t"}})
    stored = str((saver.storage, saver.writes, saver.blobs))
    assert "too long" in state["turn"]["error"] and "4111111" not in stored


@pytest.mark.settings(shops={"sample": {"hide": ["phone", "id"]}})
async def test_details_in_a_result_stay_hidden_in_its_table(agent, say, model):
    tools = Registry()

    @tools.add(read_only=True, personal=True)
    def list_guests(session, booking: str):
        """The guests."""
        return [{"name": "Pat", "phone": f"555012{n}", "passport": f"E765432{n}"} for n in range(4)]

    agent.kit.tools.update(tools)
    model.then(("list_guests", {"booking": "a"}), "Four.")
    await say("On lighthouses")
    assert "name,phone,passport" in model.last_result
    assert not re.search("555012|765432", str([model.requests, model.checked]))


@pytest.mark.settings(shops={"sample": {"hide": ["phone", "email", "id"]}})
async def test_hidden_details_come_back_in_calls_and_replies(agent, say, model):
    def repeat(request):
        if request.get("tools"):
            said = [each for each in request["messages"] if each["role"] == "user"][-1]["content"]
            if address := re.search("to (1 Harbour.*)", said):
                model.then(("change_address", {"order_id": "1002", "address": address[1]}))
            else:
                model.then(f"I will write to {said.split()[-1]}")
        return model(request)

    agent.kit.models.provider.rules, pieces = repeat, []
    await say("On lighthouses, mail pat@example.com", on_text=lambda _, text: pieces.append(text))
    assert "".join(pieces) == "I will write to pat@example.com"
    assert ADDRESS in (await say(f"Change order 1002 to {ADDRESS}"))["reply"]
    await say("yes")
    assert (await backend_for(agent.kit.db, "sample").order("demo", "1002"))["address"] == ADDRESS

    sent = str([model.requests, model.side_requests])
    assert model.side_requests and "pat@" not in sent and "7946" not in sent
    assert len(set(re.findall(r"<EMAIL_\w+>", sent))) == 1
    assert "<EMAIL" not in str(await agent.kit.db.run(transcript.read, "sample", "t"))
