import asyncio
import json
from contextlib import contextmanager
from decimal import Decimal

import pytest
import sqlalchemy as sa

from app.domains.shop.backend import backend_for
from frugal.errors import FrugalError, ToolError
from frugal.files.importing import ImportJob
from frugal.shop import sample
from frugal.shop.importing import import_orders
from frugal.shop.store import orders, tables, versions

SHOPIFY = """\
Name,Email,Financial Status,Fulfillment Status,Currency,Total,Created at,Lineitem quantity,\
Lineitem name,Lineitem price,Shipping Address1,Shipping City,Cancelled at,Refunded Amount,Id
#1001,a@example.com,partially_refunded,fulfilled,USD,50.00,\
2026-03-04 10:00:00 -0500,2,Mug,10.00,1 Main St,Leeds,,5.00,555
#1001,a@example.com,,,,,2026-03-04 10:00:00 -0500,1,Pot,25.00,,,,,
#1002,a@example.com,paid,unfulfilled,USD,9.00,\
2026-03-05 10:00:00 -0500,1,Cap,9.00,,,2026-03-06,0.00,556
"""
PLAIN = "order id,customer,status,amount,address\n1,c,paid,100,Old\n2,c,paid,100,Old\n"


async def test_shopify(load, shop):
    assert load("orders", SHOPIFY).imported == 2
    cancelled, shipped = await shop.orders("a@example.com")
    assert cancelled["status"] == "cancelled"
    assert shipped == {
        "order_id": "1001",
        "status": "shipped",
        "amount": 50,
        "refunded": 5,
        "currency": "USD",
        "placed": "2026-03-04",
        "address": "1 Main St, Leeds",
        "items": [
            {"title": "Mug", "price": 10, "quantity": 2},
            {"title": "Pot", "price": 25, "quantity": 1},
        ],
    }


async def test_a_chinese_export_with_merged_cells(load, shop):
    header = "订单编号,买家会员名,订单状态,买家实际支付金额,宝贝标题,物流单号\n"
    load("orders", header + "'2026013112345678901,c,运输中,¥88.80,水壶,SF1\n,,,,杯子,\n")
    order = await shop.order("c", "2026013112345678901")
    assert (order["status"], order["amount"], len(order["items"])) == ("shipped", 88.8, 2)


async def test_json_with_items_and_no_total(load, shop):
    items = [{"id": "a", "title": "Pen", "price": 0.1, "quantity": 3}]
    load(
        "orders",
        json.dumps([{"id": "A7", "customer": {"id": 9}, "status": "已签收", "items": items}]),
    )
    order = await shop.order("9", "#a7")
    assert (order["order_id"], order["amount"], order["items"]) == ("A7", 0.3, items)


@pytest.mark.parametrize(
    ("status", "payment"),
    [("退款中", ""), ("shipped", "pending"), ("", "")],
)
async def test_a_doubtful_status_allows_nothing(load, shop, status, payment):
    load("orders", f"order id,customer,status,payment status,amount\n1,c,{status},{payment},5")
    assert status in (await shop.order("c", "1"))["status"]
    for action in (shop.cancel("c", "1", key="a"), shop.refund("c", "1", Decimal(1), key="b")):
        with pytest.raises(ToolError, match="cannot"):
            await action


async def test_an_order_whose_rows_disagree_is_skipped_whole(load, shop):
    text = PLAIN + "1,thief,paid,100,Old\n2,c,paid,30,Old\n3,c,paid,5,\n"
    assert (load("orders", text).imported, await shop.order("c", "1")) == (1, None)
    load("orders", text, chosen={"item_total": "amount"})
    assert (await shop.order("c", "2"))["amount"] == 130


async def test_a_status_update_keeps_the_rest(load, shop):
    load("orders", SHOPIFY)
    before = await shop.order("a@example.com", "1001")
    load("orders", "order id,email,status\n1001,a@example.com,delivered")
    assert await shop.order("a@example.com", "1001") == before | {"status": "delivered"}


async def test_sample_orders_give_way(load, db):
    sample.seed(db)
    shop = backend_for(db, "sample")
    await shop.cancel("demo", "1002", key="a")
    load("orders", "order id,customer,status,amount\n1002,c,paid,5", shop="sample")
    assert await shop.orders("demo") == []
    assert await shop.orders("c") == [
        {"order_id": "1002", "status": "paid", "amount": 5, "refunded": 0}
    ]


def test_orders_need_a_customer(load):
    with pytest.raises(FrugalError, match="--map 'customer="):
        load("orders", "order id,status\n1,paid")


async def order_after(load, shop, *files, customer="c"):
    for text in files:
        assert load("orders", text).skipped == []
    return await shop.order(customer, "1")


@pytest.mark.parametrize("step", [1, -1])
async def test_a_derived_amount_never_replaces_a_stated_one(load, shop, step):
    paid = "order id,customer,status,amount paid,item,unit price\n1,c,paid,60,Lamp,100"
    shipping = "order id,customer,status,item,unit price,tracking\n1,c,shipped,Lamp,100,T1"
    order = await order_after(load, shop, *[paid, shipping][::step])
    assert (order["amount"], order["status"], len(order["items"])) == (60, "shipped", 1)


@pytest.mark.parametrize(
    ("column", "word", "status", "is_unclear"),
    [
        ("status", "partially refunded", "delivered", True),
        ("status", "", "delivered", False),
        ("financial status", "paid", "delivered", False),
        ("fulfillment status", "fulfilled", "delivered", False),
        ("退款状态", "部分退款", "delivered", True),
        ("status", "unfulfilled", "unknown", True),
        ("status", "已发货，部分退款", "delivered", True),
        ("status", "wc-refunded", "refunded", False),
        ("status", "on hold", "on hold", False),
    ],
)
async def test_fulfilment_is_a_fact_of_its_own(load, shop, column, word, status, is_unclear):
    first = "order id,customer,status,amount\n1,c,delivered,100"
    order = await order_after(load, shop, first, f"order id,{column}\n1,{word}")
    assert (order["status"], "unclear" in order) == (status, is_unclear)
    if status in ("refunded", "on hold"):
        assert order["fulfilment"] == "delivered"


@pytest.mark.parametrize(
    ("figures", "refunded", "is_unclear"),
    [
        ([0], 40, False),
        ([40], 40, False),
        ([40, 50], 50, False),
        ([50], 50, True),
        ([30], 40, True),
    ],
)
async def test_an_exports_refunds_beside_the_agents(load, shop, figures, refunded, is_unclear):
    load("orders", PLAIN)
    await shop.refund("c", "1", Decimal(40), key="a")
    order = await order_after(load, shop, *(f"order id,refunded\n1,{n}" for n in figures))
    assert (order["refunded"], "unclear" in order) == (refunded, is_unclear)
    await shop.refund("c", "1", Decimal(1), key="b")
    assert ("unclear" in await shop.order("c", "1")) == is_unclear


async def test_an_order_id_cannot_pass_to_another_customer(load, shop):
    load("orders", PLAIN)
    report = load("orders", "order id,customer,status\n1,other,paid\n2,c,shipped")
    assert report.skipped == [("line 2", "this order id is already another customer's")]
    assert await shop.orders("other") == []


TAOBAO = "子订单编号,主订单编号,买家,标题,价格,数量,订单状态,买家实际支付金额,退款状态,退款金额\n"
KEPT = "交易成功,99,没有申请退款,无退款申请"


@pytest.mark.parametrize(
    ("second", "status", "refunded"),
    [
        (KEPT, "delivered", 0),
        ("交易成功,99,退款成功,30", "delivered", 30),
        ("交易关闭,99,退款成功,99", "delivered", 99),
        ("交易成功,99,退款关闭,30", "delivered", 0),
        ("买家已付款，等待卖家发货,99,没有申请退款,无退款申请", "partly_shipped", 0),
        ("交易成功,99,买家已经申请退款，等待卖家同意,30", "买家已经申请退款，等待卖家同意", 0),
    ],
)
async def test_taobao_by_item(load, shop, second, status, refunded):
    lines = f"11,1,c,壶,99,1,{KEPT}\n", f"12,1,c,杯,99,1,{second}\n"
    for files in (["".join(lines)], lines):
        order = await order_after(load, shop, *(TAOBAO + each for each in files))
        assert (order["amount"], order["refunded"], "unclear" in order) == (198, refunded, False)
        assert order["status"] == status


async def test_a_figure_that_may_be_the_lines_or_the_orders_is_unclear(load, shop):
    rows = "\n1,c,paid,99,A,99\n1,c,paid,99,B,99"
    order = await order_after(load, shop, "order id,customer,status,实付金额,item,price" + rows)
    assert "99.00 or 198.00" in order["unclear"]
    order = await order_after(load, shop, "order id,customer,status,订单实付金额,item,price" + rows)
    assert (order["amount"], "unclear" in order) == (99, False)


async def test_youzan_by_item(load, shop):
    text = "订单号,买家手机号,订单状态,订单实付金额,商品名称,商品退款状态,商品已退款金额\n"
    text += "1,138,已发货,150,壶,退款成功,20\n1,138,已发货,150,杯,退款成功,20"
    order = await order_after(load, shop, text, customer="138")
    assert (order["status"], order["amount"], order["refunded"]) == ("shipped", 150, 40)


async def test_nulls_are_empty_and_an_amended_address_holds(load, shop):
    text = "订单编号,买家,订单状态,物流公司,物流单号,收货地址,修改后的收货地址\n"
    text += "1,c,已付款,null,NULL,旧路,新路"
    order = await order_after(
        load, shop, text, "订单编号,收货地址,城市\n1,旧路,", "订单编号,城市\n1,上海"
    )
    assert order == {"order_id": "1", "status": "paid", "refunded": 0, "address": "新路"}


async def test_a_postcode_from_a_data_frame(load, shop):
    text = "order id,customer,status,address,zip\n1,c,paid,1 Elm Road,62701.0"
    assert (await order_after(load, shop, text))["address"] == "1 Elm Road, 62701"


async def test_customers_by_email_or_phone(load, shop):
    header = "Name,Email,Phone,Billing Phone,Financial Status,Fulfillment Status,Total\n"
    load("orders", header + "#1,Pat@example.com,,,paid,,5\n#2,,,'+1 555-010-0000,paid,partial,5")
    assert await shop.order("pat@example.com", "1") and await shop.orders("PAT@example.com")
    assert (await shop.refund("+15550100000", "2", Decimal(2), key="a"))["refund"] == 2
    with pytest.raises(ToolError, match="cannot"):
        await shop.cancel("+15550100000", "2", key="b")


async def test_refunded_with_a_smaller_figure_is_unclear(load, shop):
    order = await order_after(
        load, shop, "order id,customer,status,amount,refunded\n1,c,refunded,60,30"
    )
    assert (order["status"], order["refunded"]) == ("partly_refunded", 30)
    assert "only 30.00" in order["unclear"]


async def test_guests_are_not_one_customer(load, shop):
    load("orders", "order id,customer id,email,status\n1,0,a@example.com,paid\n2,0,,paid")
    assert (len(await shop.orders("a@example.com")), await shop.orders("0")) == (1, [])


async def test_nothing_paid_yet_is_not_the_amount(load, shop):
    unpaid = "order id,customer,status,amount paid,total\n1,c,unpaid,0,99"
    assert (await order_after(load, shop, unpaid, "order id,status\n1,shipped"))["amount"] == 99


async def test_amazon_prices_a_whole_line(load, shop):
    text = "order-id,order-item-id,buyer,status,sku,quantity-purchased,item-price\n"
    text += "1,9,c,Shipped,A,2,40"
    assert (await order_after(load, shop, text))["amount"] == 40


async def test_any_currency_keeps_its_smallest_unit(load, shop):
    order = await order_after(load, shop, "order id,customer,status,total\n1,c,paid,12.345 KWD")
    assert (order["amount"], order["currency"]) == (12.345, "KWD")
    assert (await shop.refund("c", "1", Decimal("0.005"), key="a"))["refunded"] == 0.005


@pytest.mark.parametrize("currency", ["HUF", "IDR", "COP", "IQD"])
async def test_a_fraction_is_refunded_where_the_currency_has_one(load, shop, currency):
    load("orders", f"order id,customer,status,total\n1,c,paid,900 {currency}\n2,c,paid,900 JPY")
    assert (await shop.refund("c", "1", Decimal("10.50"), key="a"))["refunded"] == 10.5
    with pytest.raises(ToolError):
        await shop.refund("c", "2", Decimal("10.50"), key="b")


@pytest.mark.parametrize(("dies_in", "status"), [("switch", "paid"), ("apply_updates", "shipped")])
async def test_an_import_that_dies_is_whole_or_absent(
    any_db, tmp_path, monkeypatch, dies_in, status
):
    def load(text):
        (path := tmp_path / "orders.csv").write_text(text)
        import_orders(any_db, ImportJob("s", path))

    def die_once_written(*arguments, **_):
        with any_db.begin() as connection:
            if connection.scalar(tables.order_updates.select()):
                raise SystemExit

    shop = backend_for(any_db, "s")
    load(PLAIN)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(orders, "BATCH", 1)
        patch.setattr(versions if dies_in == "switch" else orders, dies_in, die_once_written)
        load("order id,customer,status\n1,c,shipped\n3,c,shipped\n2,c,shipped")
    expected = [status] * (2 if status == "paid" else 3)
    assert [order["status"] for order in await shop.orders("c")] == expected
    assert (await shop.refund("c", "2", Decimal(1), key="a"))["status"] == status
    load("order id,tracking\n1,T")
    assert [order["status"] for order in await shop.orders("c")] == expected
    assert await any_db.run(lambda c: c.scalar(sa.select(tables.order_updates.c.id))) is None


PRICED = "order id,customer,status,item,unit price\n1,c,paid,A,60\n1,c,paid,B,40"
TOTAL = "order id,customer,status,total"


@pytest.mark.parametrize(
    ("files", "doubt"),
    [
        ([f"{TOTAL},Erstattet\n1,c,shipped,100,30"], "Erstattet"),
        ([f"{TOTAL},Erstattet\n1,c,shipped,100,0"], ""),
        ([f"{TOTAL},refunded\n1,c,shipped,100,0", "order id,Refunds\n1,-30"], "Refunds"),
        ([f"{TOTAL},Refunds\n1,c,shipped,100,30", "order id,refunded\n1,30"], ""),
        ([f"{TOTAL},Refund state\n1,c,shipped,100,partial"], "Refund state"),
        ([f"{TOTAL},Net paid\n1,c,shipped,100,60"], "Net paid"),
        ([f"{TOTAL},Discount,Shipping paid,Paid at\n1,c,shipped,60,40,5,46121"], ""),
        (["order id,customer,status,item,price,Discount\n1,c,paid,A,100,40"], "Discount"),
        ([f"{TOTAL},item,price\n1,c,paid,50,A,50\n1,c,paid,50,B,50"], "50.00 or 100.00"),
        ([PRICED, "order id,item,unit price\n1,Bee,40"], "both 100 and 40"),
        ([PRICED, "order id,sku,quantity\n1,b,3\n1,a,1"], "both 100 and 220"),
        ([f"{TOTAL}\n1,c,shipped,60", "order id,amount\n1,100"], "both 60 and 100"),
        ([f"{TOTAL}\n1,c,shipped,60", *["order id,amount\n1,100"] * 2], ""),
        (["订单号,子订单号,买家,状态,实付金额,优惠金额\n1,11,c,已发货,60,40"], ""),
        (["订单号,买家,状态,实付金额,退款状态\n1,c,交易成功,60,退款成功"], "not how much"),
        ([PRICED, "order id,item,line total\n1,B,30"], ""),
        ([f"{TOTAL}\n1,c,cancelled,100", "order id,status\n1,processing"], "cancelled"),
        ([f"{TOTAL}\n1,c,paid,100", "order id,payment status\n1,pending"], "is paid"),
        ([f"{TOTAL}\n1,c,paid,100", "order id,tracking\n1,T1"], "tracking number"),
    ],
)
async def test_what_is_ambiguous_about_money_is_left_to_staff(load, shop, files, doubt):
    unclear = (await order_after(load, shop, *files)).get("unclear", "")
    assert doubt in unclear and bool(doubt) == bool(unclear)


def test_the_import_names_a_column_that_may_be_money(load):
    assert "figure in Refunds" in str(load("orders", f"{TOTAL},Refunds\n1,c,paid,9,1").notes)


@pytest.mark.parametrize(
    ("status", "word"), [("cancelled", "unfulfilled"), ("paid", "pending"), ("shipped", "pending")]
)
async def test_a_word_about_the_parcel_undoes_no_payment(load, shop, status, word):
    files = f"{TOTAL}\n1,c,{status},100", f"order id,status\n1,{word}"
    assert (await order_after(load, shop, *files))["status"] == status


async def test_a_name_beside_the_email_does_not_take_the_order_over(load, shop):
    files = (
        "order id,email,status\n1,a@example.com,paid",
        "order id,customer,email\n1,A B,a@example.com",
    )
    assert await order_after(load, shop, *files, customer="a@example.com")


async def test_a_day_of_dispatch_says_that_it_is_sent(load, shop):
    load("orders", f"{TOTAL},Date Shipped\n1,c,paid,5,2026-01-02\n2,c,paid,5,0000-00-00")
    assert [order["status"] for order in await shop.orders("c")] == ["paid", "shipped"]


async def test_a_large_import_is_written_in_batches_and_lets_actions_through(
    load, shop, monkeypatch
):
    load("orders", PLAIN)
    briefly, staged = versions.briefly, []

    @contextmanager
    def refund_meanwhile(db):
        with briefly(db) as connection:
            yield connection
            staged.append(len(connection.execute(tables.order_updates.select()).all()))
        if staged[-1] and len(staged) <= 4:
            asyncio.run(shop.refund("c", "1", Decimal(1), key=str(len(staged))))

    monkeypatch.setitem(tables.TABLES_OF, "orders", {tables.order_updates: 10})
    monkeypatch.setattr(versions, "briefly", refund_meanwhile)
    rows = "".join(f"\n{number},c,shipped,100" for number in range(1, 26))
    await asyncio.to_thread(load, "orders", TOTAL + rows)
    assert staged[:4] == [0, 10, 20, 25] and (await shop.order("c", "1"))["refunded"] == 3


@pytest.mark.parametrize(
    ("headers", "cells", "right", "needs_staff"),
    [
        ("Amount Received", "60", {"amount": 60}, False),
        ("Amount paid (cents)", "6000", {"amount": 60}, False),
        ("Net Payment", "60", {}, True),
        ("Outstanding Balance", "40", {}, True),
        ("Total,Captured", "100,100.00", {"amount": 100}, False),
        ("Paid", "1", {}, False),
        ("Paid", "no", {}, True),
        ("Paid", "0.00", {}, True),
        ("needs_payment,Refund eligible", "false,yes", {}, False),
        ("Refund amount", "(10.00)", {"refunded": 10}, False),
        ("Refund", "50%", {}, True),
        ("refunds.total", '"-10.00\n-5.00"', {}, True),
        ("Refund Date", "2026-02-01", {}, True),
        ("Refunded", "Yes", {}, True),
        ("Refunded", "1", {"refunded": 0}, True),
        ("Refunded", "FALSE", {"refunded": 0}, False),
        ("Is Refunded", "TRUE", {}, True),
        ("Refund ID,Refund Amount", "r2,15", {"refunded": 15}, True),
        ("Status", "Refunded (partial)", {"status": "paid", "refunded": 0}, True),
        ("Status", "Refunded (postage only)", {"refunded": 0}, True),
        ("Carrier,Tracking", "(null),pending", {"carrier": None, "tracking": None}, False),
        ("Ship Date", "2026-02-01", {"status": "shipped"}, False),
        ("Ship Date", "2999-02-01", {"status": "paid"}, False),
        ("Delivered At", "2026-02-01", {"status": "delivered"}, False),
        ("Delivery Date", "2026-02-01", {"status": "paid"}, False),
        ("Date", "2026-02-01", {"placed": "2026-01-01"}, False),
    ],
)
async def test_a_later_export_in_other_words(load, shop, headers, cells, right, needs_staff):
    load("orders", "order id,customer,status,total,order date\n1,c,paid,100,2026-01-01\n")
    load("orders", f"order id,{headers}\n1,{cells}\n")
    order = await shop.order("c", "1")
    assert {name: order.get(name) for name in right} == right
    assert ("unclear" in order) == needs_staff


@pytest.mark.parametrize(
    ("header", "cell", "needs_staff"),
    [
        ("Encaissé", "60.00", True),
        ("Amount tendered", "60", True),
        ("입금액", "60", True),
        ("Adjusted Order Total", "$99.99", True),
        ("Encaissé", "100.00", False),
        ("Adjusted Order Total", "0", False),
        ("Subtotal", "90.00", False),
        ("Shipping", "10.00", False),
        ("Number of Items", "2", False),
        ("Notes", "Ring 2 times", False),
    ],
)
async def test_a_figure_below_the_total_may_be_what_was_paid(load, shop, header, cell, needs_staff):
    export = f"{TOTAL},{header}\n1,c,shipped,100,{cell}"
    load("orders", export)
    assert (header in (await shop.order("c", "1")).get("unclear", "")) == needs_staff
    for hide in [header.lower()], []:  # the choice is remembered
        load("orders", export, hide=hide)
        assert "unclear" not in await shop.order("c", "1")


async def test_a_later_file_with_only_an_unknown_figure(load, shop):
    load("orders", f"{TOTAL}\n1,c,shipped,100")
    load("orders", "order id,Encaissé,Score\n1,60.00,4.5")
    load("orders", "order id,Score\n1,4.5", hide=["Score"])
    assert "Encaissé" in (await shop.order("c", "1"))["unclear"]
    load("orders", "order id,Encaissé\n1,60.00", chosen={"amount": "Encaissé"})
    order = await shop.order("c", "1")
    assert order["amount"] == 60 and "unclear" not in order


async def test_etsy_buyers_of_one_name_stay_apart(load, shop):
    header = "Sale Date,Order ID,Buyer User ID,Buyer,Date Shipped,Street 1,Street 2,Ship City,"
    header += "Ship Zipcode,Order Value,Shipping,Order Total,Status,Card Processing Fees,Order Net"
    rows = [
        f"03/25/2026,{n},user{n},A Buyer,03/27/2026,{n} Mill Lane,Flat 2,York,YO1,20,4,24,,1,23"
        for n in (1, 2)
    ]
    load("orders", "\n".join([header, *rows]))
    [order] = await shop.orders("user2")
    assert (order["order_id"], order["address"]) == ("2", "2 Mill Lane Flat 2, York, YO1")
    assert (order["status"], order["placed"]) == (
        "shipped",
        "2026-03-25",
    ) and "unclear" not in order
