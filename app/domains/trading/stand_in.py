"""The stand-in provider's rules. They show the path of a trade, and are no trading advice."""

import re
from typing import Any

import orjson

from app.domains.trading.advice import INSTRUCTIONS
from frugal import Message, to_json
from frugal.testing import Chat

HAN = re.compile("[\u4e00-\u9fff]")
ORDER = re.compile(
    r"(?:(?P<buy>buy|买入?|抄底)|sell|卖出?|stop.loss|止损)(?: the dip with| all(?: my)?| on)? ?"
    r"(?:(?P<size>\d[\d,]{0,15}(?:\.\d+)?) ?(?P<money>(?-i:[A-Z]{3,5}) ?(?:of|的))?)? ?"
    r"(?P<pair>(?-i:[A-Z]{2,10}))",
    re.IGNORECASE,
)


def reply(request: dict[str, Any]) -> Message | None:
    return Chat(request).reply(_answer)


def _answer(chat: Chat) -> str | None:
    if chat.system.startswith(INSTRUCTIONS):
        asked = orjson.loads(chat.last)
        return to_json({key: _decision(orjson.loads(asked[key])) for key in asked})
    if '"approve"' in chat.system:
        is_safe = not re.search("high risk|高风险", orjson.loads(chat.last)["words"])
        return to_json({"approve": is_safe, "reason": "只按风险等级判断 / by risk level alone"})
    if any(chat.calls("place_order", since=chat.asked_at)):
        return chat.last.removeprefix("error:").strip(' "')
    if order := not re.search("[?？]", chat.question) and ORDER.search(chat.question):
        chat.fetch("place_order", _order(order, chat.question))
    elif re.search("trades|交易记录", chat.question):
        chat.fetch("list_trades", {})
    if chat.messages[-1]["role"] != "tool":
        return None
    opening = "我不会分析，只列出数据：" if HAN.search(chat.question) else "I only quote data: "
    return opening + " ".join(chat.last.split())[:200]


def _decision(facts: dict[str, Any]) -> dict[str, Any]:
    is_rising = facts["macd"] > facts["signal"]
    return {
        "action": "hold" if facts["anomaly"] else "buy" if is_rising else "sell",
        "confidence": 0.6,
        "reason": f"MACD {'>' if is_rising else '<'} signal, RSI {facts['rsi']}",
        "risk_level": "high" if facts["anomaly"] else "medium",
    }


def _order(found: re.Match[str], question: str) -> dict[str, Any]:
    arguments = {
        "pair": found["pair"],
        "action": "buy" if found["buy"] else "sell",
        "confidence": 0.6,
        "reason": "用户要求" if HAN.search(question) else "the user asked",
        "risk_level": "high" if re.search("dip|抄底", question) else "medium",
    }
    if found["size"]:
        arguments["value" if found["money"] else "quantity"] = float(found["size"].replace(",", ""))
    return arguments
