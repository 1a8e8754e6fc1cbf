"""The sale-day model, which is the same for every contender.

It is told what each message means, so it shares no word rules with the agent. Ids and facts it
must find in the request, and it calls a tool for any that are not there.
"""

import re
from collections.abc import Iterator
from contextvars import ContextVar
from math import inf
from typing import Any

from bench.checks import cited
from bench.recorded.playback import SUMMARY
from bench.traffic import Row, Turn
from frugal.context.tables import expand
from frugal.learning.schemas import LOAD_TOOLS
from frugal.messages import Message, text_of
from frugal.shop.shown import rows_in
from frugal.testing import Chat, Stop

current_turn: ContextVar[Turn] = ContextVar("current_turn")

PAGE, SHORTEST_PAGE = 3, 2  # products in a list
PHRASES = {
    "zh": {
        "order": "您的订单 {order_id} 已发货，快递单号 {tracking}，请留意查收。",
        "list": "为您挑了这几款，都符合您的要求：{ids}。想了解哪一款可以告诉我。",
        "product": "{id} 这款：{facts}。",
        "chat": "好的，有需要随时找我。",
        "lost": "抱歉，我没有查到。",
    },
    "en": {
        "order": "Your order {order_id} has shipped. The tracking number is {tracking}.",
        "list": "These fit what you asked for: {ids}. Tell me if you want details of any.",
        "product": "For {id}: {facts}.",
        "chat": "Of course. I am here if you need anything else.",
        "lost": "Sorry, I could not find that.",
    },
}
_MORE_ROWS = re.compile(r"recall\(id=(\d+),row=(\d+)\)")


def reply(request: Row) -> Message | None:
    """None leaves a request to the stand-in's generic rules, such as the check of a refund."""
    if not request.get("tools"):
        is_summary = "summary" in text_of(request["messages"][0]).lower()[:100]
        return {"role": "assistant", "content": SUMMARY} if is_summary else None
    turn = current_turn.get()

    def words(chat: Chat) -> str:
        phrase, values = _answer(chat, turn)
        return PHRASES[turn.language][phrase].format_map(values)

    return Chat(request).reply(words)


def _answer(chat: Chat, turn: Turn) -> tuple[str, Row]:
    match turn.kind:
        case "order":
            return "order", _fetch(chat, "get_order", order_id=turn.order)
        case "refund":
            _fetch(chat, "refund_order", order_id=turn.order)  # code reports the outcome
        case "search" | "more":
            if page := _page(chat, turn):
                return "list", {"ids": ", ".join(page)}
        case "product":
            if meant := _last_list(chat)[turn.place :]:
                facts = _product(chat, meant[0])["attributes"]
                told = (f"{name} {facts[name]}" for name in turn.attributes)
                return "product", {"id": meant[0], "facts": ", ".join(told)}
        case "chat":
            return "chat", {}
    return "lost", {}


def _page(chat: Chat, turn: Turn) -> list[str]:
    """Results that are in view will do, whoever fetched them, if enough of them fit."""
    is_more = turn.kind == "more"
    shown = _last_list(chat) if is_more else []
    rows = _rows(chat, "search_products", "recall", since=0 if is_more else chat.asked_at)
    fitting = (row["id"] for row in rows if turn.wants(row) and row["id"] not in shown)
    page = list(dict.fromkeys(fitting))[:PAGE]
    if len(page) < (SHORTEST_PAGE if is_more else PAGE):
        budget = {"max_price": turn.limit} if turn.limit < inf else {}
        _fetch(chat, "search_products", query=turn.query, **budget)
        _, result = next(chat.calls("search_products"))
        if left_out := _MORE_ROWS.search(result):
            _fetch(chat, "recall", id=int(left_out[1]), row=int(left_out[2]))
    return page


def _last_list(chat: Chat) -> list[str]:
    lists = (cited(text) for _, text in chat.said("assistant"))
    return next((ids for ids in lists if len(ids) >= SHORTEST_PAGE), [])


def _product(chat: Chat, product_id: str) -> Row:
    in_view = (row for row in _rows(chat, "get_product") if row["id"] == product_id)
    return next(in_view, None) or rows_in(_fetch(chat, "get_product", product_id=product_id))[0]


def _rows(chat: Chat, *tools: str, since: int = 0) -> Iterator[Row]:
    """A result that was cleared has none."""
    results = (expand(text) for _, text in chat.calls(*tools, since=since))
    return (row for result in results for row in rows_in(result) if isinstance(row, dict))


def _fetch(chat: Chat, tool: str, **arguments: Any) -> Any:
    """The result of this call in this turn. If there is none yet, the reply is the call."""
    is_made = any(given == arguments for given, _ in chat.calls(tool, since=chat.asked_at))
    if not is_made and tool not in chat.tools:
        chat.fetch(LOAD_TOOLS, {"names": [tool]})
    if (result := chat.fetch(tool, arguments)) is None:
        raise Stop({"content": PHRASES[current_turn.get().language]["lost"]})
    return result
