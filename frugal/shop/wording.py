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


class Wording:
    def __init__(self, rules: Rules, text: str) -> None:
        self.rules, self.text, self.plain = rules, text, rules.plain(text)

    def has(self, *patterns: str) -> bool:
        return any(self.rules.has(name, self.plain) for name in patterns)

    def cut(self, *patterns: str) -> str:
        return self.rules.cut(self.plain, *patterns)

    def codes(self) -> list[str]:
        """The words that may be ids, in the writer's own letter case."""
        wanted = set(CODE.findall(self.cut("place", "price_bounds", "with_currency")))
        wanted.update(self.labelled("order_label"))  # 2027-0115 is no range of prices
        typed = CODE.findall(nfkc(self.text))
        return list(dict.fromkeys(code for code in typed if code.lower() in wanted))[:MOST_CODES]

    def labelled(self, label: str) -> list[str]:
        """The codes that follow a label, such as the 1001 of "order no. 1001", in lower case."""
        ends = (found.end() for found in self.rules.pattern(label).finditer(self.plain))
        return [code[0] for end in ends if (code := CODE.match(self.plain, end))]

    def order_ids(self) -> list[str]:
        """The codes that are labelled as orders, each once and in the writer's own letter case."""
        typed = {code.lower(): code for code in CODE.findall(self.text)}
        return [typed.get(code, code) for code in dict.fromkeys(self.labelled("order_label"))]

    def places(self) -> list[int]:
        """The places in a list that it points to, counted from 1."""
        found = []
        for place in self.rules.pattern("place").finditer(self.plain):
            named = [at for word, at in self.rules.tables["ordinals"].items() if word in place[0]]
            found += named[:1] or [int(each) for each in self._numbers(place[0])[:1]]
        return list(dict.fromkeys(found))[:MOST_CODES]

    def price_bounds(self) -> dict[str, Any]:
        bounds, rest = dict[str, float](), self.plain
        for kind in "price_range", "price_around", "price_min", "price_max":
            for found in self.rules.pattern(kind).finditer(rest):  # the last one stands
                amounts = sorted(self._numbers(found[0]))
                if kind == "price_around":
                    amounts = [amounts[0] * (1 - AROUND), amounts[0] * (1 + AROUND)]
                if kind != "price_max":
                    bounds["min_price"] = amounts[0]
                if kind != "price_min":
                    bounds["max_price"] = amounts[-1]
            rest = self.rules.cut(rest, kind)
        return {name: round(each, 2) if each % 1 else int(each) for name, each in bounds.items()}

    def query(self) -> str | None:
        """The thing that is asked for, without the words around it; None if there is more to it."""
        found = list(self._phrases(self.cut("price_bounds")))
        if any(self.rules.has("not_a_query", self.rules.plain(each)) for each in found):
            return None
        joined = " ".join(found)
        return joined if len(found) <= 2 and len(joined) <= LONGEST_QUERY else None

    def guesses(self) -> list[str]:
        """What may name a product among words that no rule knows: each phrase, then its ending."""
        found = list(self._phrases(self.cut("price_bounds", "unwanted", "not_a_query")))
        for size in 4, 3, 2:
            found += [
                each[-size:] if HAN.match(each[-1]) else " ".join(each.split()[1 - size :])
                for each in found
            ]
        return [each for each in dict.fromkeys(found) if each[1:]][:MOST_GUESSES]

    def _phrases(self, rest: str) -> Iterator[str]:
        """Words are trimmed from the ends of each clause only, as a name may hold any of them."""
        typed = normalise(self.text)  # the catalogue may be in traditional characters
        for clause in self.rules.pattern("clause").finditer(rest):
            start, end = clause.span()
            while lead := self.rules.pattern("before_query").match(rest, start, end):
                start = lead.end()
            while tail := self.rules.pattern("after_query").search(rest, start, end):
                end = tail.start()
            if not self.rules.only_filler(rest[start:end]):
                yield typed[start:end]

    def _numbers(self, part: str) -> list[float]:
        return [_value(found[0]) for found in self.rules.pattern("number").finditer(part)]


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
