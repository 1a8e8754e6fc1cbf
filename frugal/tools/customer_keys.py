"""The keys that name a customer, wherever they stand in a tool's arguments or its result."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any

from frugal.messages import to_json
from frugal.tools.fixed import CUSTOMER, Fixed
from frugal.tools.json_schema import Schema, properties_of
from frugal.values import parsed

WITHHELD = "[withheld: this is another customer's record]"
MARKS = " \t\r\n\ufeff\"'*`[:-"  # around a table's cell


class CustomerKeys:
    """`guest_id` also stands for `guestId`, `X-Guest-Id`, `filter[guest_id]` and `guest.id`."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = set(map(_letters, names))
        spelt = "|".join(r"[ _-]?".join(name) for name in self._names)
        self._anywhere = re.compile(f"(?i){spelt}")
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
        if isinstance(value, str) and self._anywhere.search(value):
            ours = re.compile(rf"{re.escape(customer)}(?![\w@-]|\.\w)")  # not g10 or g1@example.com
            texts = [*self._in_text.findall(value), *self._in_tables(value, customer)]
            own = {bool(ours.match(text.casefold())) for text in texts}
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

    def _in_tables(self, text: str, customer: str) -> Iterator[str]:
        """The cells of CSV and Markdown tables that stand under such a key, or beside it."""
        for rows in _tables(text):
            for at, row in enumerate(rows):
                for column in (n for n, cell in enumerate(row) if self.match(cell)):
                    beside = [cell.casefold() for cell in row[column + 1 :] if cell]
                    # As in `| Guest ID | g2 |`, in a table with a line for each field.
                    if not any(row[:column]) and (at or beside[:1] == [customer]):
                        yield from beside[:1]
                    else:
                        under = ("".join(each[column : column + 1]) for each in rows[at + 1 :])
                        yield from (cell for cell in under if cell and not self.match(cell))


def _tables(text: str) -> Iterator[list[list[str]]]:
    """Each run of lines that a delimiter splits into cells. Marks such as `**` and `---` go."""
    lines = text.replace("\r\r", "\r").splitlines(keepends=True)
    for delimiter in filter(text.__contains__, ",;\t|"):
        # Markdown has no quoting, so a stray quote there must not swallow the rows after it.
        is_csv = delimiter != "|"
        rows = csv.reader(lines, delimiter=delimiter) if is_csv else (e.split("|") for e in lines)
        for is_table, run in groupby(rows, lambda row: len(row) > 1):
            if is_table:
                yield [[cell.strip(MARKS) for cell in row] for row in run]


@lru_cache(maxsize=4096)  # a large result repeats its keys in every row
def _readings(key: str, parent: str) -> set[str]:
    return set(map(_letters, (key, re.split(r"[.\[]", key)[-1], parent + key)))


def _letters(key: str) -> str:
    return re.sub(r"^x-|[\W_]", "", key.casefold())
