from datetime import datetime

import pytest

from app.domains.shop.plans import plan_refund
from frugal.actions import actions, approvals
from frugal.errors import ToolError
from frugal.files.importing import ImportJob
from frugal.session import Identity
from frugal.shop.importing import IMPORTERS
from frugal.storage import transcript

SHOP = {"approval_limit": 200, "returns_days": 7, "timezone": "Asia/Tokyo"}
pytestmark = pytest.mark.settings(shops={"s": SHOP, "t": {"approval_limit": 200}})


@pytest.fixture
def load(agent, tmp_path):
    def run(text, shop="t", kind="orders"):
        (path := tmp_path / "export.csv").write_text(text, "utf-8")
        job = ImportJob(shop, path, timezone=agent.kit.settings.timezone(shop))
        IMPORTERS[kind](agent.kit.db, job)

    return run


@pytest.fixture
def confirm(agent, say, model):
    async def run(tool, **arguments):
        model.then((tool, {"order_id": "1", **arguments}))
        for text in ("Please refund or change my order as we said", "yes"):
            await say(text, customer="c", shop="t")
        return (await agent.kit.db.run(actions.find, shop="t"))[-1]

    return run


async def test_unclear_money_goes_to_staff_with_both_figures(load, confirm):
    load("order id,customer,status,amount\n1,c,delivered,£100")
    assert (await confirm("refund_order", amount=40))["status"] == "done"
    load("order id,refunded\n1,50")
    waiting = await confirm("refund_order")
    assert waiting["status"] == "waiting"
    assert all(each in waiting["reasons"][0]["text"] for each in ("40.00 GBP", "50.00 GBP"))


async def test_a_second_currency_goes_to_staff_and_a_change_then_refuses_it(agent, load, confirm):
    load("order id,customer,status,amount,address\n1,c,paid,100 KWD,A\n2,c,paid,5 USD,A")
    waiting = await confirm("refund_order")
    assert waiting["status"] == "waiting"
    load("order id,address\n1,B")
    assert (await approvals.settle(agent.kit, waiting, "desk", True))["status"] == "failed"


@pytest.mark.parametrize(
    ("row", "outcome"),
    [
        ("delivered,2026-01-01,2026-03-03", "allowed"),
        ("delivered,2026-01-01,2026-03-02", "refused"),
        ("delivered,2026-01-01,2026-03-02T16:00Z", "allowed"),  # the 3rd, in Tokyo
        ("delivered,2026-01-01,03/04/2026", "staff"),
        ("shipped,2026-01-01,", "staff"),
        ("delivered,2026-03-05,", "allowed"),
        ("paid,2026-01-01,", "allowed"),
    ],
)
async def test_the_returns_window(agent, load, row, outcome):
    load(f"order id,customer,amount,status,placed,delivered\n1,c,5,{row}", "s")
    session = agent.kit.session(Identity("s", "c"), "t")
    session.now = datetime.fromisoformat("2026-03-09T20:00Z").timestamp()  # the 10th, in Tokyo
    if outcome == "refused":
        with pytest.raises(ToolError, match="7 days"):
            await plan_refund(session, "1")
    else:
        assert bool((await plan_refund(session, "1")).needs_staff) == (outcome == "staff")


async def test_a_card_has_what_the_model_is_not_sent(agent, load, say, model):
    text = "id,title,sku,price,image,link\n"
    text += (
        "TEE1,Tee,a,£49.90,https://x.test/a.jpg,https://x.test/tee\nTEE1,Tee,b,£199,,javascript:x"
    )
    load(text, kind="catalog")
    model.then(("get_product", {"product_id": "TEE1"}), "Try TEE1.")
    await say("Which top would suit a picnic, in your view?", shop="t")
    [card] = (await agent.kit.db.run(transcript.read, "t", "t"))[-1]["meta"]["cards"]
    assert (card["price_text"], card["currency"]) == ("49.90–199.00 GBP", "GBP")
    assert (card["image"], card["url"]) == ("https://x.test/a.jpg", "https://x.test/tee")
    assert "GBP" in model.last_result and "x.test" not in str(model.requests)
