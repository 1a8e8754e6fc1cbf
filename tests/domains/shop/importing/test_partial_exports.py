"""Any sequence of partial exports of one true shop ends at that shop's true state."""

import uuid

from hypothesis import given, settings
from hypothesis import strategies as st

from app.domains.shop.backend import backend_for
from frugal.shop.store import index


def table(rows, columns):
    return "\n".join(
        ",".join(map(str, line)) for line in [columns, *([r[c] for c in columns] for r in rows)]
    )


def some(values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True)


OFFERS = st.fixed_dictionaries(
    {
        "price": st.integers(10, 12),
        "sale price": st.sampled_from(["", 5, 6]),
        "stock": st.integers(0, 2),
        "backorders": st.sampled_from(["no", "notify"]),
    }
)
SKUS = {"tee-s": "tee", "tee-m": "tee", "tee-l": "tee", "cap-s": "cap"}


@settings(max_examples=12)
@given(
    st.data(),
    st.sampled_from([("handle", "Option1 Value"), ("item_group_id", "size"), ("id", "size")]),
)
async def test_products(db, load, monkeypatch, data, layout):
    """The shop keeps changing, and each file has some columns of some variants."""
    monkeypatch.setattr(index.FORMAT, "pack", lambda _: [])  # the one search builds it in memory
    name, (group, option) = uuid.uuid4().hex, layout
    true = {
        sku: {"sku": sku, group: key, "title": key, option: sku[-1], **data.draw(OFFERS)}
        for sku, key in SKUS.items()
    }
    for sku in data.draw(st.permutations(list(true))):
        load("catalog", table([true[sku]], list(true[sku])), name)
    for _ in range(data.draw(st.integers(0, 3))):
        rows = [true[sku] for sku in data.draw(some(list(true)))]
        columns = data.draw(some(["price", "sale price", "stock", "backorders", "title"]))
        for row in rows:
            row |= {k: v for k, v in data.draw(OFFERS).items() if k in columns}
        key = data.draw(st.sampled_from([["sku"], [group, "sku"], [group, "sku", option]]))
        assert load("catalog", table(rows, key + columns), name).skipped == []

    shop = backend_for(db, name)
    found = {v["id"]: v for v in (await shop.product("tee"))["variants"]}
    found["cap-s"] = await shop.product("cap")
    assert (found.keys(), (await shop.search(""))["total"]) == (true.keys(), 2)
    for sku, row in true.items():
        stock = None if (row["stock"], row["backorders"]) == (0, "notify") else row["stock"]
        assert (found[sku]["price"], found[sku].get("stock")) == (
            row["sale price"] or row["price"],
            stock,
        )
        assert found[sku]["title"] in (row[option], "cap")


STEPS = ["unfulfilled", "partial", "fulfilled", "delivered"]
STATUSES = ["paid", "partly_shipped", "shipped", "delivered"]


@settings(max_examples=30)
@given(st.data())
async def test_orders(db, load, data):
    """An order moves on and is refunded in parts. Each file has some columns of some lines."""
    name, step, refunded = uuid.uuid4().hex, 0, 0
    known = {"step": 0, "refunded": 0}

    def lines():
        order = {
            "order id": "#7",
            "email": data.draw(st.sampled_from(["a@example.com", "A@Example.com"])),
            "amount paid": 60,
            "financial status": "partially_refunded" if refunded else "paid",
            "fulfillment status": STEPS[step],
            "refunded amount": refunded,
            "address": "1 Main St",
            "tracking": data.draw(st.sampled_from(["", "null"])),
        }
        return [order | {"item": item, "unit price": 50} for item in ("Mug", "Pot")]

    load("orders", table(first := lines(), list(first[0])), name)
    for _ in range(data.draw(st.integers(1, 5))):
        step, refunded = data.draw(st.integers(step, 3)), refunded + data.draw(st.integers(0, 9))
        columns = data.draw(some(list(first[0])[1:]))
        rows = lines()[data.draw(st.sampled_from([slice(2), slice(1), slice(1, 2)]))]
        rows = rows if "item" in columns else rows[:1]
        assert load("orders", table(rows, ["order id", *columns]), name).skipped == []
        known["step"] = step if "fulfillment status" in columns else known["step"]
        known["refunded"] = refunded if "refunded amount" in columns else known["refunded"]

    order = await backend_for(db, name).order("a@example.com", "7")
    assert (order["status"], order["refunded"]) == (STATUSES[known["step"]], known["refunded"])
    assert (order["amount"], order["address"], "tracking" in order) == (60, "1 Main St", False)
    assert [(item["title"], item["price"]) for item in order["items"]] == [("Mug", 50), ("Pot", 50)]
