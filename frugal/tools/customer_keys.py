"""The keys that name a customer, wherever they stand in a tool's arguments or its result."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from frugal.messages import to_json
from frugal.tools.fixed import CUSTOMER, Fixed
from frugal.tools.json_schema import Schema, properties_of
from frugal.values import listed, parsed

Row = Sequence[str]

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
        shown, are_ours = self._sifted(parsed(result), customer.casefold())
        if all(are_ours):
            return result
        return to_json(shown) if isinstance(result, str) and shown is not WITHHELD else shown

    def _sifted(
        self, value: Any, customer: str, key: str = "", header: Row = ()
    ) -> tuple[Any, set[bool]]:
        """What may be shown, and for the customers that `value` names, whether each is ours.
        `header` names the columns of any list of lists inside it."""
        own, inner = set[bool](), dict[Any, tuple[Any, set[bool]]]()
        if isinstance(value, str) and self._anywhere.search(value):
            cells = (cell for rows in _tables(value) for _, cell in self._owners(rows, customer))
            own = {_starts_with(text, customer) for text in (*self._in_text.findall(value), *cells)}
        elif isinstance(value, list):
            inner = {at: self._sifted(each, customer, key, header) for at, each in enumerate(value)}
            rows = [_cells(each) if isinstance(each, list) else () for each in value]
            fits = any(len(row) == len(header) for row in rows)
            for at, cell in self._owners(rows, customer, header if fits else ()):
                is_ours = _starts_with(cell, customer)
                if at is None:
                    own.add(is_ours)
                else:
                    inner[at] = inner[at][0] if is_ours else WITHHELD, inner[at][1] | {is_ours}
            value = [shown for shown, _ in inner.values()]
        elif isinstance(value, dict):
            ids = (one for k, each in value.items() if self.match(k, key) for one in listed(each))
            own = {str(e).casefold() == customer for e in ids if e and type(e) in (str, int)}
            header = self._header_in(value) or header
            inner = {k: self._sifted(each, customer, k, header) for k, each in value.items()}
            value = {name: shown for name, (shown, _) in inner.items()}
        named = own.union(*(its for _, its in inner.values()))
        return WITHHELD if False in own or named == {False} else value, named

    def _header_in(self, value: Any) -> Row:
        """Columns' names that have such a key, as in `{"columns": [...], "rows": [[...]]}`."""
        if isinstance(value, dict):
            return next(filter(None, map(self._header_in, value.values())), ())
        names = _cells(value) if isinstance(value, list) else ()
        return names if any(map(self.match, names)) else ()

    def _owners(
        self, rows: list[Row], customer: str, header: Row = ()
    ) -> Iterator[tuple[int | None, str]]:
        """The cells that say whose a row is, with its number, or with None for the whole table."""
        columns = {n for n, name in enumerate(header) if self.match(name)}
        for at, row in enumerate(rows):
            for n, cell in enumerate(row):
                if self.match(cell):
                    beside = next(filter(None, row[n + 1 :]), "").casefold()
                    if any(row[:n]) or not (at or beside == customer):
                        columns.add(n)
                    elif beside:  # as in `| Guest ID | g2 |`, with a line for each field
                        yield None, beside
                elif cell and n in columns:
                    yield at, cell


def _starts_with(text: str, customer: str) -> bool:
    """g1 is not g10, or g1@example.com."""
    return bool(re.match(rf"{re.escape(customer)}(?![\w@-]|\.\w)", text.casefold()))


def _cells(row: list[Any]) -> Row:
    """A column's name may come in an object, beside its type."""
    values = (each.get("name") if isinstance(each, dict) else each for each in row)
    return [str(each) if type(each) in (str, int) else "" for each in values]


def _tables(text: str) -> Iterator[list[Row]]:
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
