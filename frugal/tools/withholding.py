"""Keeps what a tool's result says of another customer from the model, in data, text or tables."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from frugal.messages import parsed, to_json
from frugal.tools.fixed import CustomerKeys
from frugal.values import listed

Row = Sequence[str]
# What may be shown of a value, and for the customers that it names, whether each is ours.
Sifted = tuple[Any, set[bool]]

WITHHELD = "[withheld: this is another customer's record]"
MARKS = " \t\r\n\ufeff\"'*`[:-"  # around a table's cell


class Sieve:
    def __init__(self, keys: CustomerKeys, customer: str) -> None:
        self._keys, self._customer = keys, customer.casefold()
        self._key = re.compile(f"(?i){keys.pattern}")
        self._id = re.compile(rf"(?i)\b(?:{keys.pattern})[\"'*]* *[:=>][ \"'*]*(?=(\w.{{0,200}}))")
        self._ours = re.compile(rf"{re.escape(self._customer)}(?![\w@-]|\.\w)")  # g1 is not g10

    def shown(self, result: Any) -> Any:
        """The result, less each largest part of it that is about other customers only."""
        shown, are_ours = self._sift(parsed(result), "", ())
        if all(are_ours):
            return result
        return to_json(shown) if isinstance(result, str) and shown is not WITHHELD else shown

    def _sift(self, value: Any, key: str, header: Row) -> Sifted:
        """`value` stands under `key`. `header` names the columns of a list of lists inside it."""
        own, inner = set[bool](), dict[Any, Sifted]()
        if isinstance(value, str) and self._key.search(value):
            own = {self._is_ours(text) for text in self._id.findall(value)}
            own |= {is_ours for rows in _tables(value) for _, is_ours in self._owners(rows, ())}
        elif isinstance(value, list):
            inner = {at: self._sift(each, key, header) for at, each in enumerate(value)}
            for at, is_ours in self._owners(list(map(_cells, value)), header):
                if at is None:
                    own.add(is_ours)
                else:
                    inner[at] = inner[at][0] if is_ours else WITHHELD, inner[at][1] | {is_ours}
            value = [shown for shown, _ in inner.values()]
        elif isinstance(value, dict):
            ids = (e for k, each in value.items() if self._keys.match(k, key) for e in listed(each))
            own = {str(e).casefold() == self._customer for e in ids if e and type(e) in (str, int)}
            header = self._header_in(value) or header
            inner = {name: self._sift(each, name, header) for name, each in value.items()}
            value = {name: shown for name, (shown, _) in inner.items()}
        named = own.union(*(its for _, its in inner.values()))
        return WITHHELD if False in own or named == {False} else value, named

    def _header_in(self, value: Any) -> Row:
        """Columns' names that have such a key, as in `{"columns": [...], "rows": [[...]]}`."""
        if isinstance(value, dict):
            return next(filter(None, map(self._header_in, value.values())), ())
        return names if any(map(self._keys.match, names := _cells(value))) else ()

    def _owners(self, rows: list[Row], header: Row) -> Iterator[tuple[int | None, bool]]:
        """Whether a row is ours, with its number, or with None if that goes for the whole table."""
        fits = len(header) in map(len, rows)
        columns = {n for n, name in enumerate(header) if fits and self._keys.match(name)}
        for at, row in enumerate(rows):
            for n, cell in enumerate(row):
                if self._keys.match(cell):
                    beside = next(filter(None, row[n + 1 :]), "").casefold()
                    if any(row[:n]) or not (at or beside == self._customer):
                        columns.add(n)
                    elif beside:  # as in `| Guest ID | g2 |`, with a line for each field
                        yield None, self._is_our_cell(beside)
                elif cell and n in columns:
                    yield at, self._is_our_cell(cell)

    def _is_ours(self, text: str) -> bool:
        return bool(self._ours.match(text.casefold()))

    def _is_our_cell(self, cell: str) -> bool:
        """A cell holds one id, so "ann smith" is not "ann". In a sentence, words may follow it."""
        return self._is_ours(cell) and not re.match(r"\s+\w", cell[len(self._customer) :])


def _cells(row: Any) -> Row:
    """Those of a JSON list. A column's name may come in an object, beside its type."""
    if not isinstance(row, list):
        return ()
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
