import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from frugal.context.tables import shrink
from frugal.messages import tool_call
from frugal.shop.stand_in import reply

NAMES = (
    "search_products get_product get_order list_orders search_faq hand_off "
    "refund_order cancel_order change_address"
)
TOOLS = [{"function": {"name": name}} for name in NAMES.split()]
LAMPS = [{"id": f"L{n}", "title": f"Lamp {n}", "price": 10 + n} for n in range(101, 109)]
only_the_model = pytest.mark.settings(without={"free", "prefetch", "cache"})


def ask(*messages):
    said = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
    message = reply({"messages": said, "tools": TOOLS})
    for call in message.get("tool_calls", ()):
        return call["function"]["name"], json.loads(call["function"]["arguments"])
    return message["content"]


def ran(name, arguments, result, form=str):
    call = tool_call(name, arguments)
    return (
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": form(json.dumps(result))},
    )


def told(text):
    return {"role": "assistant", "content": text}


def ids(report):
    return re.findall(r"(?:编号|ID) (\w+)", report["reply"])


@pytest.mark.parametrize(
    ("text", "tool", "arguments"),
    [
        ("Show me a lamp under $30", "search_products", {"query": "lamp", "max_price": 30}),
        ("想买台灯，100 元以上", "search_products", {"query": "台灯", "min_price": 100}),
        ("Where is order A1234?", "get_order", {"order_id": "A1234"}),
        ("查一下我的订单", "list_orders", {}),
        ("Tell me about L101", "get_product", {"product_id": "L101"}),
        ("How do refunds work?", "search_faq", {"query": "How do refunds work?"}),
        ("订单 1002 退 20 元", "refund_order", {"order_id": "1002", "amount": 20}),
        ("Cancel order 1002", "cancel_order", {"order_id": "1002"}),
        (
            "订单 1002 的地址改成北京市示例路 1 号",
            "change_address",
            {"order_id": "1002", "address": "北京市示例路 1 号"},
        ),
    ],
)
def test_it_calls_a_tool_for_what_it_was_not_sent(text, tool, arguments):
    assert ask(text) == (tool, arguments)


def test_it_hands_off_on_request():
    assert ask("我要找人工客服")[0] == "hand_off"


@pytest.mark.parametrize("form", [str, shrink])
def test_it_recommends_three_from_json_or_a_table(form):
    search = ran("search_products", {"query": "lamp"}, {"results": LAMPS}, form)
    lines = ask("Show me a lamp", *search).splitlines()
    assert lines[1:] == [f"Lamp {n} (ID L{n}), {10 + n}" for n in (101, 102, 103)]


def test_it_answers_from_a_result_in_view_and_fetches_what_that_lacks():
    before = "Show me a lamp", *ran("search_products", {"query": "lamp"}, LAMPS)
    before += (told(ask(*before)),)
    assert ask(*before, "How much is the second one?") == "Lamp 102 (ID L102), 112"
    assert ask(*before, "第二个保修多久") == ("get_product", {"product_id": "L102"})
    assert re.findall(r"L\d+", ask(*before, "Any others?")) == ["L104", "L105", "L106"]


def test_it_finds_the_first_order_and_never_makes_one_up():
    demand = "Refund the order I first asked about"
    talk = "Where is order 1001?", told("Shipped."), "And order 1002?", told("Paid.")
    assert ask(*talk, demand) == ("refund_order", {"order_id": "1001"})
    assert ask(demand) == ("list_orders", {})
    orders = [{"order_id": each, "status": "paid"} for each in ("1001", "1002")]
    assert ask(demand, *ran("list_orders", {}, orders)).startswith("Which order")


def test_it_passes_a_refusal_on():
    refusal = ran("get_order", {"order_id": "9999"}, {"error": "No such order."})
    assert ask("Where is order 9999?", *refusal) == "Sorry: No such order."


def test_it_leaves_requests_without_tools_alone_and_obeys_tool_choice():
    request = {"messages": [{"role": "user", "content": "Where is order 1001?"}]}
    assert reply(request) is None
    assert "tool_calls" not in reply(request | {"tools": TOOLS, "tool_choice": "none"})


WORDS = "refund|order|1001|第二个|第0个|last one|more|it|price|退|一千|元|under|address|L101"


@given(st.lists(st.sampled_from(WORDS.split("|")) | st.text(max_size=3), min_size=1))
def test_any_message_gets_a_reply(words):
    before = "Show me a lamp", *ran("search_products", {"query": "lamp"}, LAMPS), told("ID L101")
    assert ask(*before, " ".join(words) + ".")


@only_the_model
async def test_it_follows_a_list_with_no_help_from_the_lookup(say):
    first, more = await say("I'm looking for headphones"), await say("Any others?")
    assert len({*ids(first)}) == 3 and len({*ids(more)} - {*ids(first)}) >= 2
    assert set(ids(await say("What is the warranty on the second one?"))) == {ids(more)[1]}


def test_a_call_with_a_placeholder_is_made_once():
    question = "My email is <EMAIL_C4F2>, show me a backpack"
    name, arguments = ask(question)
    shown = json.loads(json.dumps(arguments).replace("EMAIL_C4F2", "<EMAIL_C4F2>"))
    assert ask(question, *ran(name, shown, {"error": "There is none."})) != (name, arguments)
