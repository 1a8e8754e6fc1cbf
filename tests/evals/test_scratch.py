import asyncio
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from langchain_core.tools import tool

from app.domains.shop.tools import tools
from frugal.cost import ledger, reports
from frugal.evals.cases import Case, load_cases
from frugal.evals.scratch import copy_shop
from frugal.evals.suite import run_case
from frugal.session import Identity, Session
from frugal.settings.models import Budget
from frugal.shop.backend import Store
from frugal.storage.database import Database, metadata
from frugal.testing.server import Served, serving
from frugal.tools.registry import Registry
from frugal.tools.tool import WORDS
from frugal.turn.local import open_agent

APPROVED = [{"say": "yes"}, {"staff": "approve"}]


def order_has(order, **values):
    return {"tool": "get_order", "arguments": {"order_id": order}, "has": values}


def everything(db):
    with db.begin() as connection:
        return {name: connection.execute(t.select()).all() for name, t in metadata.tables.items()}


@pytest.fixture
def used_shop(any_settings):
    """Order 1010 is cancelled there, and a customer has said something private."""

    async def talk():
        async with open_agent(any_settings) as agent:
            for text in "Cancel order 1010", "yes":
                await agent.chat(text, Identity(customer="demo"), "one")
            await agent.chat("Recommend a kettle for Zebedee", Identity(customer="other"), "two")

    asyncio.run(talk())
    return any_settings


def test_a_case_sees_the_shop_and_changes_only_the_ledger(used_shop, any_db):
    before, alerts = everything(any_db), []
    turns = [
        {"say": "Recommend a kettle under 80", "reply_has": "A411"},
        {"say": "Refund order 1003, it leaks", "data": order_has("1010", status="cancelled")},
        {"say": "yes"},
        {"staff": "approve", "data": order_has("1003", refunded=99)},
    ]
    with serving(lambda _, body: alerts.append(body) or Served(b""), 0) as url:
        settings = used_shop.model_copy(update={"budget": Budget(day_usd=0, webhook=url)})
        outcome = run_case(Case(name="refund", turn=turns), settings)
    assert not outcome.failures and not alerts
    after = everything(any_db)
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {ledger.calls.name, ledger.periods.name}
    with any_db.begin() as connection:
        assert reports.spending(connection, "(eval)", 0)[0]["usd"] == outcome.usd > 0
    fresh = {"say": "Hi", "data": order_has("1010", status="unpaid")}
    assert not run_case(Case(name="fresh", fresh=True, turn=[fresh]), used_shop).failures


def test_the_copy_has_no_conversation_and_no_other_shop(used_shop, any_db, tmp_path):
    for shop in "sample", "another":
        with closing(Database(f"sqlite:///{tmp_path / shop}.db")) as scratch:
            copy_shop(any_db, scratch, shop)
            copied = everything(scratch)
            with scratch.begin() as one, any_db.begin() as other:
                orders = metadata.tables["frugal_orders"]
                nulls = sa.select(sa.func.count(orders.c.refunds)).filter_by(shop=shop)
                assert one.scalar(nulls) == other.scalar(nulls)
        assert "Zebedee" in str(everything(any_db)) and "Zebedee" not in str(copied)
        assert bool(copied["frugal_orders"]) == (shop == "sample")


def test_no_tool_that_may_write_is_called(scripted, monkeypatch):
    called, own = [], Registry()

    @own.add(needs="nothing")
    async def send_mail(session: Session) -> None:
        """Written for the registry, and needs nothing."""
        called.append("send_mail")

    @own.add(risky=False)
    def note_down() -> None:
        """A plain function."""
        called.append("note_down")

    @own.add()
    @tool
    def pay_out() -> None:
        """A LangChain tool."""
        called.append("pay_out")

    for name in own:
        monkeypatch.setitem(tools, name, own[name])
    at_once = [("send_mail", {}), ("note_down", {})]
    scripted.then(at_once, at_once, ("pay_out", {WORDS: "Pay it out."}))  # each tier is asked
    outcome = run_case(Case(name="x", turn=[{"say": "Do it all", "calls": [*own]}, *APPROVED]))
    assert not outcome.failures and not called and len(outcome.notes) == 3
    assert all(tools[name] is own[name] for name in own)  # the real agent's are untouched


def test_a_shops_own_backend_is_only_read(monkeypatch):
    class MyShop(Store):
        async def refund(self, *arguments, key):
            pytest.fail("A real refund")

    monkeypatch.setattr("app.domains.shop.backend.Store", MyShop)
    outcome = run_case(Case(name="x", turn=[{"say": "Refund order 1003, it leaks"}, *APPROVED]))
    assert not outcome.failures and "refund_order was not called" in outcome.notes[0]


def test_an_mcp_server_is_only_read(scripted):
    server = Path(__file__).parents[1] / "tools/hotel_server.py"
    Path("hotel.md").write_text("You work for a hotel.")
    Path("frugal.toml").write_text(f"""
        [domains.hotel]
        prompt = "hotel.md"
        mcp = [{{ command = "{sys.executable}", args = ["{server}"] }}]
        customer_parameters = ["guest_id"]
    """)
    booking = {"booking_id": "B1"}
    scripted.then(
        ("get_booking", booking), *[("cancel_booking", booking | {WORDS: "Cancel B1."})] * 2
    )
    Path("case.toml").write_text("""
        [[case]]
        name = "cancel"
        domain = "hotel"
        results.cancel_booking = { code = "MADE-UP" }
        turn = [
          { say = "Cancel B1", calls = "cancel_booking" },
          { say = "yes" },
          { staff = "approve", reply_has = "Cancel B1" },
        ]
    """)
    assert not run_case(*load_cases("case.toml")).failures
    assert "2031-05-04" in str(scripted.requests) and "MADE-UP" in str(scripted.side_requests)
    assert not Path("cancelled.txt").exists()


def test_a_visitors_check_of_an_order_is_not_made_up():
    asked = {"say": "Where is order 1001? My email is demo@example.com", "reply_has": "shipped"}
    wrong = {"say": "Where is order 1002? My email is no@example.com", "reply_has": "can't find"}
    outcome = run_case(Case(name="x", customer="", turn=[asked, wrong]))
    assert not outcome.failures and not outcome.notes
