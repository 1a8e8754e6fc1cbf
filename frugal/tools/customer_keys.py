"""The keys that name a customer, wherever they stand in a tool's arguments or its result."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from frugal.messages import to_json
from frugal.tools.fixed import CUSTOMER, Fixed
from frugal.tools.json_schema import Schema, properties_of
from frugal.tools.values import parsed

WITHHELD = "[withheld: this is another customer's record]"


class CustomerKeys:
    """`guest_id` also stands for `guestId`, `X-Guest-Id`, `filter[guest_id]` and `guest.id`."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = set(map(_letters, names))
        spelt = "|".join(r"[ _-]?".join(name) for name in self._names)
        self._in_text = re.compile(rf"(?i)\b(?:{spelt})[\"'*]* *[:=>][ \"'*]*(?=(\w.{{0,200}}))")

    def __bool__(self) -> bool:
        return bool(self._names)

    def match(self, key: str, parent: str = "") -> bool:
        return not self._names.isdisjoint(_readings(key, parent))

    def fixed_in(self, schema: Schema, fixed: Fixed, parent: str = "") -> dict[str, Any]:
        """`fixed`, and the customer under each such key that the schema declares."""
        tree = dict(fixed)
        for key, part in properties_of(schema).items():
            if self.match(key, parent):
                tree[key] = CUSTOMER
            elif isinstance(inner := fixed.get(key, {}), dict):
                tree |= {key: inner} if (inner := self.fixed_in(part, inner, key)) else {}
        return tree

    def strip(self, value: Any, parent: str = "") -> Any:
        if isinstance(value, list):
            return [self.strip(each, parent) for each in value]
        if isinstance(value, dict):
            return {k: self.strip(v, k) for k, v in value.items() if not self.match(k, parent)}
        return value

    def withhold(self, result: Any, customer: str) -> Any:
        """The result, less each largest part of it that is about other customers only."""
        shown, is_theirs = self._sifted(parsed(result), customer.casefold(), "")
        if False not in is_theirs:
            return result
        return to_json(shown) if isinstance(result, str) and shown is not WITHHELD else shown

    def _sifted(self, value: Any, customer: str, key: str) -> tuple[Any, set[bool]]:
        """What may be shown, and for the customers that `value` names, whether each is ours."""
        own, inner = set[bool](), dict[Any, tuple[Any, set[bool]]]()
        if isinstance(value, str):
            for text in self._in_text.findall(value):  # g1 is neither g10 nor g1@example.com
                own.add(bool(re.match(rf"{re.escape(customer)}(?![\w@-]|\.\w)", text.casefold())))
        elif isinstance(value, list):
            inner = {at: self._sifted(each, customer, key) for at, each in enumerate(value)}
            value = [shown for shown, _ in inner.values()]
        elif isinstance(value, dict):
            ids = (each for name, each in value.items() if self.match(name, key))
            listed = (one for each in ids for one in (each if isinstance(each, list) else [each]))
            own = {str(e).casefold() == customer for e in listed if e and type(e) in (str, int)}
            inner = {name: self._sifted(each, customer, name) for name, each in value.items()}
            value = {name: shown for name, (shown, _) in inner.items()}
        named = own.union(*(its for _, its in inner.values()))
        return WITHHELD if False in own or named == {False} else value, named


@lru_cache(maxsize=4096)  # a large result repeats its keys in every row
def _readings(key: str, parent: str) -> set[str]:
    return set(map(_letters, (key, re.split(r"[.\[]", key)[-1], parent + key)))


def _letters(key: str) -> str:
    return re.sub(r"^x-|[\W_]", "", key.casefold())
