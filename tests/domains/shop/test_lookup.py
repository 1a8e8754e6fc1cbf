import json

import pytest

from app.domains.shop.backend import backend_for
from frugal.files.importing import ImportJob
from frugal.shop.importing import import_catalog
from frugal.shop.lookup import lookup
from frugal.shop.store import catalog
from frugal.storage import transcript
from tests.conftest import latest


@pytest.fixture
def look(agent):
    """The free answer to a first message, and the calls that were made for it."""

    async def run(text, customer="demo"):
        session = agent.kit.session(agent.kit.identity("sample", customer), "new", text)
        answer = await lookup(session, text)
        calls = [
            m["tool_calls"][0]["function"]
            for m in session.conversation.pending
            if "tool_calls" in m
        ]
        return answer and answer.text, [(c["name"], json.loads(c["arguments"])) for c in calls]

    return run


@pytest.fixture
async def rows(agent, say, model):
    """Thirty results, of which the model has recommended the third, the first and the fifth."""
    found = (await backend_for(agent.kit.db, "sample").search("蓝牙耳机"))["results"]
    assert len(found) == 30
    model.then(f"推荐 {found[2]['id']}、{found[0]['id']} 和 {found[4]['id']}。")
    assert (await say("想买蓝牙耳机"))["model_calls"] == 2  # with the check of its reply
    return found


def change(agent, product_id, **values):
    with agent.kit.db.begin() as connection:
        products = catalog.everything(connection, "sample")
        version = catalog.live_copy(connection, "sample").version
    products[product_id] |= values
    catalog.publish(agent.kit.db, "sample", products, after=version, is_sample=True)


async def last_calls(agent):
    calls = (await latest(agent, "call"))[:3]
    functions = [message["tool_calls"][0]["function"] for message in calls]
    return [(f["name"], json.loads(f["arguments"])) for f in functions if f["name"] != "search_faq"]


async def is_about(say, text, row):
    report = await say(text)
    return report["tier"] == "lookup" and row["id"] in report["reply"]


async def test_order_status_and_tracking_are_free(look):
    for text in [
        "Could you tell me the status of order #1001?",
        "hi, has 1001 been dispatched yet",
        "I need the tracking number for order 1001",
        "麻烦看下1001的物流",
        "订单1001现在是啥状态",
        "訂單號：１００１，出貨了嗎",
    ]:
        assert "SF1407927032113" in (await look(text))[0], text
    both, _ = await look("where are orders 1001 and 1002")
    assert [line[:10] for line in both.splitlines()] == ["Order 1001", "Order 1002"]
    assert "no tracking number" in (await look("tracking number for 1002?"))[0]


async def test_anything_more_about_an_order_goes_to_the_model_with_the_order(look):
    for text in [
        "where is order 1001? cancel it",
        "订单1001到哪了，怎么这么慢",
        "订单1001到哪了😡",
        "when will order 1001 arrive",
        "why hasn't order 1001 shipped",
        "can I have order 1001 delivered today?",
        "订单1001可以发货了",
        "订单1001有什么",
        "订单1001寄到哪里",
        "where is order 1001" + "." * 3000 + " cancel it",
    ]:
        assert await look(text) == (None, [("get_order", {"order_id": "1001"})]), text


async def test_no_answer_is_given_about_a_missing_or_anothers_order(look):
    assert (await look("where is order 1001", customer="stranger"))[0] is None
    assert (await look("where are order 1001 and order 9999"))[0] is None
    assert await look("where is my order", customer="stranger") == (None, [])


async def test_the_order_that_was_spoken_of_is_meant(agent, say, model):
    await say("where is order 1002")
    assert "1002" in (await say("has it shipped?"))["reply"]
    await say("thanks")
    await say("那个订单不想要了")
    assert (await last_calls(agent))[0] == ("get_order", {"order_id": "1002"})
    await say("cancel my other order")
    assert (await last_calls(agent))[0] == ("list_orders", {})


async def test_a_bare_order_number_answers_the_agents_question(say, model):
    model.then("Which order?")
    await say("I want a refund")
    assert (await say("order 1003"))["tier"] == "strong"


async def test_price_stock_and_attributes_are_free(agent, look):
    row = await backend_for(agent.kit.db, "sample").product("HP201")
    for text in ["how much does hp201 cost", f"What's the price of the {row['title']}?"]:
        assert f"price {row['price']}" in (await look(text))[0], text
    assert f"{row['stock']} in stock" in (await look("how many HP201 do you have left"))[0]
    answer, _ = await look("How long is the warranty on HP201, and where does it ship from?")
    assert row["attributes"]["warranty"] in answer
    assert row["attributes"]["ships_from"] in answer


async def test_a_question_that_the_row_does_not_settle_goes_to_the_model_with_the_row(look):
    for text in [
        "HP101保修多少钱",
        "HP101多少钱，多重",
        "HP101有蓝色的吗",
        "HP101价格可以吗",
        "HP101怎么样，多少钱",
        "HP101多少钱，能便宜点吗",
        "how much is shipping for HP101",
        "when will HP101 be in stock",
        "what colour is HP101",  # its attributes are in Chinese
    ]:
        assert await look(text) == (None, [("get_product", {"product_id": "HP101"})]), text


async def test_cards_follow_the_order_cited(agent, rows):
    reply, *_ = await latest(agent, "reply")
    lines = transcript.for_customer(reply).splitlines()[1:]
    for line, row in zip(lines, [rows[2], rows[0], rows[4]], strict=True):
        assert row["title"] in line
        assert str(row["price"]) in line


async def test_a_short_id_is_not_taken_from_a_price_or_a_count(agent, say, model):
    pens = {key: {"id": key, "title": f"Pen {'x' * int(key)}.", "price": 3} for key in "123"}
    catalog.publish(agent.kit.db, "pens", pens, after="")
    model.then("I found 3 pens from $1.20. Try ID 2.")
    report = await say("show me a pen", shop="pens")
    assert report["reply"].splitlines()[1:] == ["Pen xx. (ID 2), 3"]


async def test_a_place_is_counted_in_the_list_that_was_last_seen(say, rows):
    assert await is_about(say, "第二个多少钱", rows[0])
    assert await is_about(say, "它有货吗", rows[0])
    assert await is_about(say, "最后一款耳机质保几年", rows[4])
    page = (await say("还有别的吗"))["reply"].splitlines()[1:]
    assert all(rows[n]["id"] in line for n, line in zip([1, 3, 5], page, strict=True))
    assert await is_about(say, "how much is the second one?", rows[3])
    assert (await say("第31个多少钱"))["tier"] == "cheap"


async def test_the_eighth_of_thirty_ten_turns_later_at_todays_price(agent, say, rows):
    for text in ["谢谢", "订单1002到哪了", "第一个多少钱", "讲个笑话", "能刻字吗"] * 2:
        await say(text)
    change(agent, rows[7]["id"], price=12.5)
    report = await say("第8个多少钱")
    assert report["model_calls"] == 0
    assert rows[7]["title"] in report["reply"]
    assert "12.50" in report["reply"]


async def test_more_shows_each_row_once_and_then_asks_the_model(say, rows):
    seen = ""
    for _ in range(9):
        seen += (await say("show me more"))["reply"]
    assert [seen.count(row["id"]) for row in rows] == [n not in (0, 2, 4) for n in range(30)]
    assert (await say("show me more"))["tier"] == "cheap"


async def test_an_unclear_reference_is_left_to_the_model(say, model, rows):
    assert (await say("how much is it?"))["tier"] == "cheap"  # one of three
    model.then(f"{rows[4]['id']} is lighter than {rows[2]['id']}.")
    await say("which is lightest?")
    assert (await say("第二个多少钱"))["tier"] == "cheap"  # of the three, or of the two?
    assert (await say("还有别的吗"))["tier"] == "cheap"  # the last reply showed no products


async def test_an_orders_items_make_a_place_unclear(say, model, rows):
    await say("what is in order 1002?")
    assert (await say("第二个多少钱"))["tier"] == "cheap"


async def test_a_list_without_ids_is_not_counted(say, model):
    model.then("There is a red one and a cheaper blue one.")
    await say("show me headphones")
    assert (await say("how much is the second one"))["tier"] == "cheap"


async def test_a_new_budget_repeats_the_search(agent, say, rows):
    await say("预算改成300")
    search = ("search_products", {"query": "蓝牙耳机", "max_price": 300})
    assert (await last_calls(agent))[0] == search


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("scratch the speakers, kettles up to 300 then", "kettles"),
        ("宿舍还缺个电热水壶，300以内", "电热水壶"),
        ("it's high time I had a kettle, 300 at most", "kettle"),
    ],
)
async def test_a_budget_marks_a_search_whatever_the_wording(look, text, query):
    assert await look(text) == (None, [("search_products", {"query": query, "max_price": 300})])


async def test_a_bare_name_is_a_search_only_if_the_catalogue_has_it(look):
    assert await look("双肩包") == (None, [("search_products", {"query": "双肩包"})])
    assert await look("lovely weather") == (None, [])


async def test_any_left_is_more_of_a_list_but_stock_of_one_product(say, rows):
    assert (await say("还有吗"))["reason"] == "more of the last search"
    assert (await say("the other one"))["tier"] != "lookup"
    await say(f"{rows[0]['id']}多少钱")
    assert (await say("还有吗"))["reason"] == "product stock"


async def test_a_card_cited_later_has_todays_price(agent, say, model, rows):
    change(agent, rows[9]["id"], price=7.25, stock=0)
    model.then(f"Try {rows[9]['id']}.")
    report = await say("Could you please pick one of them for me?")
    assert report["reply"].endswith("7.25 CNY, out of stock")


async def test_more_is_not_paged_when_it_means_something_else(say, model, rows):
    await say("how much is the first one")
    model.then(f"{rows[2]['id']} has a long battery life.", f"In red: {rows[20]['id']}.")
    assert (await say("tell me more"))["tier"] == "cheap"
    await say("red only")
    assert (await say("any others?"))["tier"] == "cheap"


async def test_a_question_about_the_shop_is_not_about_the_last_order(say):
    for text in ["where are you?", "你们在哪里"]:
        await say("where is order 1001")
        assert (await say(text))["tier"] == "cheap"


async def test_a_product_named_by_its_title_leaves_the_list_alone(say, rows):
    assert await is_about(say, f"{rows[20]['title']}多少钱", rows[20])
    assert await is_about(say, "第二个多少钱", rows[0])


async def test_variants_give_a_price_range_and_leave_stock_to_the_model(agent, say, tmp_path):
    (tmp_path / "shopify.csv").write_text(
        "Handle,Title,Option1 Value,Variant Price,Variant Inventory Qty\n"
        "ts100,Tee,S,10,0\nts100,,XL,14.5,3\n"
    )
    import_catalog(agent.kit.db, ImportJob("sample", tmp_path / "shopify.csv"))
    assert "10.00–14.50" in (await say("How much is product ts100?"))["reply"]
    assert (await say("Is product ts100 in stock?"))["tier"] == "cheap"
