import asyncio
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.domains.shop.backend import backend_for
from frugal.errors import ToolError
from frugal.shop.store import orders
from frugal.shop.store.orders import REFUNDABLE, UNSENT
from frugal.storage.database import Database

DIES_BEFORE_COMMIT = """
import os, sys
from frugal.storage.database import Database
from frugal.shop.store import orders
with Database(sys.argv[1]).begin() as connection:
    orders.act(connection, "s", "c", "paid", "k", orders.cancel)
    os._exit(9)
"""


def stock(db, shop="s"):
    """An order of 100 in each status, named after it."""
    base = {"customer": "c", "amount": 100, "address": "Old"}
    with db.begin() as connection:
        orders.save(
            connection, shop, [base | {"order_id": s, "status": s} for s in orders.STATUSES]
        )
    return backend_for(db, shop)


async def works(action):
    with suppress(ToolError):
        return bool(await action)
    return False


async def test_each_action_needs_its_status(db):
    for eligible, act in [
        (UNSENT, lambda shop, n: shop.cancel("c", n, key=n)),
        (UNSENT, lambda shop, n: shop.change_address("c", n, "New", key=n)),
        (REFUNDABLE, lambda shop, n: shop.refund("c", n, Decimal(1), key=n)),
    ]:
        shop = stock(db, uuid.uuid4().hex)
        assert {status for status in orders.STATUSES if await works(act(shop, status))} == eligible


async def test_anothers_order_is_a_missing_one(any_db):
    shop = stock(any_db)
    await shop.refund("c", "paid", Decimal(1), key="used")
    assert await shop.order("c", " #PAID")
    assert await shop.order("x", "paid") is await shop.order("c", "a\0") is None
    assert await backend_for(any_db, "t").orders("c") == await shop.orders("x") == []
    for key in ("new", "used"):
        with pytest.raises(ToolError, match="no order paid"):
            await shop.cancel("x", "paid", key=key)


@pytest.mark.parametrize(
    "amount", ["0", "-1", "0.001", "100.01", "NaN", "Infinity", "1e99", "-1e99"]
)
async def test_a_bad_amount_is_refused_and_spends_no_key(db, amount):
    shop = stock(db)
    with pytest.raises(ToolError):
        await shop.refund("c", "paid", Decimal(amount), key="k")
    assert (await shop.refund("c", "paid", Decimal(100), key="k"))["status"] == "refunded"


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from("abcde"), st.integers(0, 7000)), max_size=8))
async def test_money_paid_out_is_what_is_recorded_and_never_too_much(db, steps):
    name = uuid.uuid4().hex
    shop, results = stock(db, name), {}
    for key, cents in steps:
        with suppress(ToolError):
            amount = Decimal(cents) / 100
            action = (
                shop.refund("c", "paid", amount, key=key)
                if cents
                else shop.cancel("c", "paid", key=key)
            )
            result = await action
            assert results.setdefault(key, result) == result
        stock(db, name)
    paid_out = sum(Decimal(str(result["refund"])) for result in results.values())
    assert paid_out == Decimal(str((await shop.order("c", "paid"))["refunded"])) <= 100


@pytest.mark.parametrize(("keys", "refunded"), [("aaaaaa", 30), ("abcdef", 90)])
def test_rival_instances(any_db, any_settings, keys, refunded):
    shop = stock(any_db)

    def refund(key):
        with closing(Database(any_settings.database)) as db:
            return asyncio.run(
                works(backend_for(db, "s").refund("c", "paid", Decimal(30), key=key))
            )

    with ThreadPoolExecutor(len(keys)) as pool:
        answered = sum(pool.map(refund, keys))
    assert answered == (6 if refunded == 30 else 3)
    assert asyncio.run(shop.order("c", "paid"))["refunded"] == refunded


async def test_a_process_that_dies_leaves_the_action_undone(any_db, any_settings):
    shop = stock(any_db)
    died = subprocess.run([sys.executable, "-c", DIES_BEFORE_COMMIT, any_settings.database])
    assert (died.returncode, (await shop.order("c", "paid"))["status"]) == (9, "paid")
    assert (await shop.cancel("c", "paid", key="k"))["refund"] == 100


async def test_importing_again_undoes_nothing(any_db):
    shop = stock(any_db)
    await shop.cancel("c", "paid", key="a")
    await shop.change_address("c", "unpaid", "New", key="b")
    await shop.refund("c", "shipped", Decimal("0.07"), key="c")
    await shop.refund("c", "delivered", Decimal(100), key="d")
    before = await shop.orders("c")
    assert await stock(any_db).orders("c") == before
