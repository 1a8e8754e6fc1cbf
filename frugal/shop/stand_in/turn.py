"""What a competent model would make of the customer's latest message."""

import re

import orjson

from frugal.answers import small_talk
from frugal.shop import wording
from frugal.shop.answers import attribute_of
from frugal.shop.money import price_text
from frugal.shop.rows import Row
from frugal.shop.shown import rows_in
from frugal.shop.stand_in.reading import RULES, Reading
from frugal.text import nfkc

PAGE = 3
ACTIONS = {"address": "change_address", "refund": "refund_order", "cancel": "cancel_order"}
_MORE_ROWS = re.compile(r"recall\(id=(\d+),row=(\d+)\)\]\Z")
_NOTED_SEARCH = re.compile(r'\{"query": ?"[^"\\\n]*"(?:, ?"m\w\w_price": ?[1-9]\d*(?:\.\d+)?)*\}')


def answer(chat: Reading) -> str:
    if any(RULES.says("wants_person", each) for each in re.split("[,.!，。！]", chat.text)):
        chat.need("hand_off", reason="The customer asks for a person.")
        return chat.say("handed_off")
    is_chat = small_talk.kind_of(RULES, chat.text)
    for rule in () if is_chat else (_action, _more, _product, _order, _search):
        if text := rule(chat):
            return text
    pleasantry = next(filter(chat.has, small_talk.KINDS), None)
    if pleasantry and (is_chat or not chat.has("question", "at_stake")):
        return chat.say(pleasantry)
    near = next(chat.rows("search_faq", since=chat.asked_at), None)
    entries = [near] if near else rows_in(chat.fetch("search_faq", query=chat.text))
    if not entries:
        return chat.say("unknown")
    return f"{entries[0].get('text', '')} [{entries[0]['id']}]".strip()  # code prints an FAQ answer


def _action(chat: Reading) -> str | None:
    demand = RULES.cut(chat.plain, "general_question")
    kind = next((kind for kind in ACTIONS if RULES.has(f"wants_{kind}", demand)), None)
    if not kind or not (orders := _orders_meant(chat)):
        return None
    if len(orders) > 1:
        return "\n".join([chat.say("which_order"), *(_status(chat, each) for each in orders)])
    arguments: Row = {"order_id": str(orders[0]["order_id"])}
    if kind == "address":
        typed = nfkc(chat.text)
        lead = RULES.pattern("before_address").search(typed.lower())
        if not (address := lead and typed[lead.end() :].strip(" :.。")):
            return chat.say("which_address")
        arguments["address"] = address
    elif kind == "refund" and (part := RULES.pattern("part_refund").search(chat.plain)):
        arguments["amount"] = wording.price_bounds(RULES, f"<{part['sum']}")["max_price"]
    return _status(chat, arguments | chat.need(ACTIONS[kind], **arguments))


def _order(chat: Reading) -> str | None:
    is_asked = RULES.has("any_order", RULES.cut(chat.plain, "general_question"))
    if not is_asked and not _order_ids(chat.text) and not _bare_order(chat):
        return None
    if email := re.search(r"[\w.+-]+@[\w.-]+\w", chat.text, re.ASCII):
        for order_id in _order_ids(chat.text.replace(email[0], ""))[:1]:
            return _status(chat, chat.need("check_order", order_id=order_id, email=email[0]))
    orders = _orders_meant(chat)
    if len(orders) == 1 and "status" not in orders[0]:
        orders = [chat.need("get_order", order_id=orders[0]["order_id"])]
    return "\n".join(_status(chat, order) for order in orders[:10])


def _orders_meant(chat: Reading) -> list[Row]:
    """The order that is named or was spoken of; failing that, all of the customer's."""
    named = _order_ids(chat.text) or _bare_order(chat)
    if not named and not chat.has("other_orders"):
        said = chat.said("user", "assistant")
        # A message that lists several orders does not say which one is meant.
        mentions = [ids for _, text in said if len(ids := _order_ids(text)) == 1]
        named = mentions[-1 if chat.has("oldest_order") else 0] if mentions else []
    if named:
        return [{"order_id": named[0]}]
    if fetched := list(chat.rows("get_order", "list_orders", since=chat.asked_at)):
        return fetched
    is_folded = "recall" in chat.tools and "recall" in chat.opening
    recalled = is_folded and chat.has("oldest_order") and str(chat.fetch("recall", id=0))
    if named := _order_ids(recalled or ""):
        return [{"order_id": named[0]}]
    return rows_in(chat.fetch("list_orders"))


def _order_ids(text: str) -> list[str]:
    if not re.search("(?i)order|parcel|package|单", text):
        return []
    return wording.order_ids(RULES, text)


def _bare_order(chat: Reading) -> list[str]:
    """A long number with no label, where the message is about an order."""
    if not chat.has("about_an_order") and not chat.text.isdigit():
        return []
    return [code for code in _codes(chat) if code.isdigit()]


def _codes(chat: Reading) -> list[str]:
    codes = wording.codes(RULES, chat.text, chat.plain)
    return [code for code in codes if RULES.has("bare_id", code.lower())]


def _status(chat: Reading, order: Row) -> str:
    status = f"status_{order.get('status')}"
    facts = [chat.say(status) if RULES.locales.has(status) else str(order.get("status"))]
    if "refund" in order:
        facts = [chat.say("order_refunded", amount=order["refund"])]
    facts += [chat.say(key, value=order[key]) for key in ("carrier", "tracking") if key in order]
    return chat.say("order", id=order["order_id"], facts=chat.say("comma").join(facts))


def _product(chat: Reading) -> str | None:
    if _order_ids(chat.text):
        return None
    topics = [name for name in RULES.tables["attributes"] if chat.has(name)]
    if places := wording.places(RULES, chat.plain):
        shown = next((ids for ids in chat.lists() if len(ids) > 1), next(chat.lists(), []))
        if max(places) > len(shown):
            shown = _found(chat, max(places))
        if max(places) > len(shown) or not shown:
            return chat.say("which_product")
        ids = [shown[place - (place > 0)] for place in places]
    elif chat.has("search", "price_bounds") and not _codes(chat):
        return None
    elif chat.has("this_product") and (topics or chat.has("price", "stock")):
        ids = _codes(chat) or next(chat.lists(), [])
    else:
        ids = [] if _bare_order(chat) else _codes(chat)
    rows = [_row(chat, each, topics) for each in ids[:PAGE]]
    return "\n".join(_details(chat, row, topics) for row in rows if row)


def _row(chat: Reading, product_id: str, topics: list[str]) -> Row | None:
    """From a result in view, if that says all that was asked."""
    for tool in "get_product", "search_products", "recall":
        for at, _ in chat.calls(tool):
            if product_id in str(chat.messages[at]["content"]):
                for row in rows_in(chat.result(at)):
                    is_enough = tool == "get_product" or all(
                        attribute_of(RULES, row, each) for each in topics
                    )
                    if str(row.get("id")) == product_id and is_enough:
                        return row
    return next(iter(rows_in(chat.fetch("get_product", product_id=product_id))), None)


def _details(chat: Reading, row: Row, topics: list[str]) -> str:
    is_priced = chat.has("price") or not (topics or chat.has("stock"))
    parts = [_line(chat, row if is_priced else row | {"price": None})]
    for topic in topics:
        label = RULES.tables["attributes"][topic].get(chat.language, topic)
        value = attribute_of(RULES, row, topic)
        parts.append(chat.say("attribute" if value else "not_listed", label=label, value=value))
    if chat.has("stock") and "stock" in row:
        parts.append(chat.say("in_stock" if row["stock"] else "out_of_stock", count=row["stock"]))
    return chat.say("comma").join(parts)


def _line(chat: Reading, row: Row) -> str:
    name = chat.say("product_name", title=row["title"], id=row["id"])
    return chat.say("comma").join(filter(None, [name, price_text(row)]))


def _search(chat: Reading) -> str | None:
    bounds = wording.price_bounds(RULES, chat.plain)
    if not bounds and not chat.has("search", "price", "stock"):
        return None
    query = wording.query(RULES, chat.text, chat.plain)
    if not query and bounds:
        rest = " ".join(re.findall(r"\w+", RULES.cut(chat.plain, "price_bounds", "search")))
        before = next((given["query"] for _, given in chat.calls("search_products")), None)
        query = before if query == "" else rest
    if not query:
        return None
    rows = rows_in(chat.need("search_products", query=query, **bounds))[:PAGE]
    if not rows:
        return chat.say("nothing_found") if bounds else None
    return "\n".join([chat.say("found"), *(_line(chat, row) for row in rows)])


def _more(chat: Reading) -> str | None:
    if not chat.has("more") or not RULES.only_filler(RULES.cut(chat.plain, "more")):
        return None
    start = next((at for at, _ in chat.calls("search_products") if at < chat.asked_at), 0)
    if not start and (noted := _NOTED_SEARCH.findall(chat.opening)):
        chat.need("search_products", **orjson.loads(noted[-1]))
    seen = {each for ids in chat.lists(since=start) for each in ids}
    unseen = [each for each in _found(chat, len(seen) + PAGE) if each not in seen]
    rows = [row for each in unseen[:PAGE] if (row := _row(chat, each, []))]
    lines = [_line(chat, row) for row in rows]
    return "\n".join([chat.say("more"), *lines]) if lines else chat.say("no_more")


def _found(chat: Reading, wanted: int) -> list[str]:
    """The last search's products, best first, with rows that were left out if they are wanted."""
    if not (search := next(chat.calls("search_products"), None)):
        return []
    ids: list[str] = []
    for at in sorted([search[0], *(at for at, _ in chat.calls("recall", since=search[0]))]):
        ids += (str(row["id"]) for row in rows_in(chat.result(at)) if str(row["id"]) not in ids)
        mark = _MORE_ROWS.search(str(chat.messages[at]["content"]))
    if len(ids) < wanted and mark and "recall" in chat.tools:
        chat.fetch("recall", id=int(mark[1]), row=int(mark[2]))
    return ids
