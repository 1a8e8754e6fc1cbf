"""What a message names: codes, places in a list, and a search with its price bounds."""

import re
from collections.abc import Iterator
from typing import Any

from frugal.routing.rules import Rules
from frugal.text import HAN, nfkc, normalise

LAST = -1  # the place of "the last one"
MOST_CODES = 4
LONGEST_QUERY = 60
MOST_GUESSES = 6
AROUND = 0.2  # "about 500" is 400 to 600

# A word with a digit in it, as the ids of orders and products have.
CODE = re.compile(r"(?<![A-Za-z0-9_-])(?=[A-Za-z_-]{0,20}\d)[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_DIGITS = {each: value for value, each in enumerate("零一二三四五六七八九")} | {"两": 2}
_UNITS = {"十": 10, "百": 100, "千": 1000, "k": 1000, "万": 10_000, "w": 10_000}


def codes(rules: Rules, text: str, plain: str) -> list[str]:
    """The words that may be ids, in the customer's own letter case."""
    wanted = set(CODE.findall(rules.cut(plain, "place", "price_bounds", "with_currency")))
    wanted.update(labelled(rules, "order_label", plain))  # 2027-0115 is no range of prices
    typed = CODE.findall(nfkc(text))
    return list(dict.fromkeys(code for code in typed if code.lower() in wanted))[:MOST_CODES]


def labelled(rules: Rules, label: str, plain: str) -> list[str]:
    """The codes that follow a label, such as the 1001 of "order no. 1001", in lower case."""
    after = (CODE.match(plain, found.end()) for found in rules.pattern(label).finditer(plain))
    return [code[0] for code in after if code]


def order_ids(rules: Rules, text: str) -> list[str]:
    """The codes that are labelled as orders, each once and in the writer's own letter case."""
    found = labelled(rules, "order_label", rules.plain(text))
    typed = {code.lower(): code for code in CODE.findall(text)} if found else {}
    return [typed.get(code, code) for code in dict.fromkeys(found)]


def places(rules: Rules, plain: str) -> list[int]:
    """The places in a list that a message points to, counted from 1."""
    ordinals: dict[str, int] = rules.tables["ordinals"]
    found = []
    for place in rules.pattern("place").finditer(plain):
        named = [at for word, at in ordinals.items() if word in place[0]]
        found += named[:1] or [int(each) for each in _numbers(rules, place[0])[:1]]
    return list(dict.fromkeys(found))[:MOST_CODES]


def price_bounds(rules: Rules, plain: str) -> dict[str, Any]:
    bounds: dict[str, float] = {}
    for kind in "price_range", "price_around", "price_min", "price_max":
        for found in rules.pattern(kind).finditer(plain):  # the last one stands
            amounts = sorted(_numbers(rules, found[0]))
            if kind == "price_around":
                amounts = [amounts[0] * (1 - AROUND), amounts[0] * (1 + AROUND)]
            if kind != "price_max":
                bounds["min_price"] = amounts[0]
            if kind != "price_min":
                bounds["max_price"] = amounts[-1]
        plain = rules.cut(plain, kind)
    return {name: round(value, 2) if value % 1 else int(value) for name, value in bounds.items()}


def query(rules: Rules, text: str, plain: str) -> str | None:
    """The thing that is asked for, without the words around it; None if there is more to it."""
    found = list(_phrases(rules, text, rules.cut(plain, "price_bounds")))
    if any(rules.has("not_a_query", rules.plain(each)) for each in found):
        return None
    joined = " ".join(found)
    return joined if len(found) <= 2 and len(joined) <= LONGEST_QUERY else None


def guesses(rules: Rules, text: str, plain: str) -> list[str]:
    """What may name a product among words that no rule knows: each phrase, then its ending."""
    rest = rules.cut(plain, "price_bounds", "unwanted", "not_a_query")
    found = list(_phrases(rules, text, rest))
    for size in 4, 3, 2:
        found += [
            each[-size:] if HAN.match(each[-1]) else " ".join(each.split()[1 - size :])
            for each in found
        ]
    return [each for each in dict.fromkeys(found) if each[1:]][:MOST_GUESSES]


def _phrases(rules: Rules, text: str, rest: str) -> Iterator[str]:
    """Words are trimmed from the ends of each clause only, since a name may hold any of them."""
    typed = normalise(text)  # the catalogue may be in traditional characters
    for clause in rules.pattern("clause").finditer(rest):
        start, end = clause.span()
        while lead := rules.pattern("before_query").match(rest, start, end):
            start = lead.end()
        while tail := rules.pattern("after_query").search(rest, start, end):
            end = tail.start()
        if not rules.only_filler(rest[start:end]):
            yield typed[start:end]


def _numbers(rules: Rules, plain: str) -> list[float]:
    return [_value(found[0]) for found in rules.pattern("number").finditer(plain)]


def _value(number: str) -> float:
    """1,299.5, 2k, 十二, 三百零五, and 一千五 for 1500."""
    total, digit, unit = 0.0, 0.0, 1
    for part in re.findall(r"[\d.]+|\S", number.replace(",", "")):
        if part in _UNITS:
            unit = _UNITS[part]
            total = (total + digit or 1) * unit if unit > total else total + digit * unit
            digit = 0
        elif part == "零":
            unit = 1
        else:
            digit = _DIGITS.get(part) or float(part)
    return total + digit * (unit // 10 if unit > 1 and digit < 10 else 1)
