"""Any table file as rows, with its columns recognised by name."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path

from frugal.errors import FrugalError
from frugal.files.cells import DayReader, number_reader
from frugal.files.currencies import currency_of_header
from frugal.files.grids import ABSENT, HEADER_WITHIN, Grid, Line, read_grids
from frugal.files.spool import Spool
from frugal.text import normalise

# How exports keep a spreadsheet from taking an id for a number.
_GUARDED = re.compile(r"""="(.*)"|['`]([-+]?\d[\d ().-]*)""")
# How programs write an empty cell.
_NULLS = frozenset({"null", "NULL", "Null", "'null", r"\N", "nan", "NaN", "undefined", "#N/A"})
_UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f\u200b\ufeff\ud800-\udfff]")


@dataclass(slots=True)
class Record:
    where: str  # "line 7"
    values: dict[str, str]  # by field, for each recognised column; a JSON record may lack some
    others: dict[str, str]  # by header, for the rest
    fault: str = ""  # why its cells cannot be trusted

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:  # twice as quick to spool
        return Record, (self.where, self.values, self.others, self.fault)

    def check(self) -> None:
        if self.fault:
            raise ValueError(self.fault)


@dataclass
class Sheet:
    columns: dict[str, str]  # each field's header
    headers: list[str]
    separator: str
    records: Spool[Record] = field(default_factory=Spool)
    unread: list[str] = field(default_factory=list)  # a workbook's sheets of another shape

    @property
    def other_headers(self) -> list[str]:
        return [header for header in self.headers if header not in self.columns.values()]

    def days(self, *fields: str) -> DayReader:
        """A reader for the dates in these fields, which share one order of day and month."""
        return DayReader(record[name] for record in self.records for name in fields)

    def numbers(self, *fields: str) -> Callable[[str], Decimal]:
        """A reader for the numbers in these fields, which share one decimal mark."""
        column = (record[name] for record in self.records for name in fields)
        return number_reader(column, likely_mark="" if self.separator == ";" else ".")


def read_sheet(
    path: Path,
    aliases: Mapping[str, Sequence[str]],
    chosen: Mapping[str, str] | None = None,
    nested: Mapping[str, str] | None = None,
    if_none: Sequence[list[str]] = (),
) -> Sheet:
    """Read CSV, TSV, Excel, JSON or JSON Lines, whatever the file is called.

    `aliases` gives each field's headers, best first. `chosen` names a field's header outright, or
    "" for none. A JSON list under a key of `nested` gives a row for each of its objects, whose
    columns start with that key's value. A file that opens with a number has no header, and
    takes the headers in `if_none` that are as many as its cells.
    """
    names = _Names(aliases, chosen or {})
    try:
        with path.open("rb") as file:
            grids = read_grids(file, names.count, nested or {})
            sheets = [(grid.name, _sheet(grid, names, if_none)) for grid in grids]
    except UnicodeDecodeError:
        raise FrugalError(f"{path} mixes encodings. Save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise FrugalError(f"Cannot read {path}: {reason}.") from None
    best = max((s for _, s in sheets if s.headers), key=lambda s: len(s.columns), default=None)
    if best is None:
        raise FrugalError(f"{path} is empty.")
    if missing := [h for name, h in (chosen or {}).items() if h and name not in best.columns]:
        headers = ", ".join(best.headers)
        raise FrugalError(f"{path} has no column {missing[0]!r}. It has: {headers}.")
    for name, sheet in sheets:
        if sheet is not best and sheet.columns.keys() == best.columns.keys():
            best.records.extend(sheet.records)
            best.headers = list(dict.fromkeys(best.headers + sheet.headers))
        elif sheet is not best and sheet.headers:
            best.unread.append(f"sheet {name}")
    return best


@lru_cache(4096)
def bare(text: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", normalise(text))


class _Names:
    def __init__(self, aliases: Mapping[str, Sequence[str]], chosen: Mapping[str, str]) -> None:
        if unknown := sorted(chosen.keys() - aliases.keys()):
            raise FrugalError(f"There is no field {unknown[0]!r}. Use: {', '.join(aliases)}.")
        self._chosen = {normalise(header): name for name, header in chosen.items() if header}
        listed = [(n, *each) for n in aliases if n not in chosen for each in enumerate(aliases[n])]
        listed.sort(key=lambda each: -each[1])  # a header of two fields is that of its better rank
        self._ranks = {bare(alias): (name, rank) for name, rank, alias in listed}

    def match(self, header: str) -> tuple[str, float] | None:
        if len(header) > 100:
            return None
        if name := self._chosen.get(text := normalise(header)):
            return name, -1
        text = text.removeprefix("g:")  # a feed's XML namespace
        if exact := self._ranks.get(bare(text)):
            return exact
        text = text[:-4] if currency_of_header(text) and text[-1].isalpha() else text  # "price_usd"
        loose = self._ranks.get(bare(re.sub(r"\(.*\)|\[.*\]", "", text)))  # "Price (USD)"
        return (loose[0], loose[1] + 0.5) if loose else None

    def count(self, cells: list[str]) -> int:
        return len({match[0] for cell in cells if (match := self.match(cell))})

    def joined(self, headers: list[str], cells: list[str]) -> list[str] | None:
        """The better name for each column, if these cells are a second row of headers."""
        pairs = list(zip_longest(headers, cells, fillvalue=""))
        has_gaps = not cells[0] or any(cell and not h for h, cell in pairs[: len(headers)])
        has_values = any(re.match(r"\W?\d", cell) for cell in cells)
        # A value may be spelt like a column's name, such as "in stock" under "Availability".
        fields = [(self.match(header), self.match(cell)) for header, cell in pairs]
        disagrees = any(above and below and above[0] != below[0] for above, below in fields)
        if has_values or disagrees or self.count(cells) < (1 if has_gaps else 2):
            return None
        return [b if not a or (self.match(b) and not self.match(a)) else a for a, b in pairs]

    def places(self, headers: list[str]) -> dict[str, int]:
        found = [(*match, at) for at, header in enumerate(headers) if (match := self.match(header))]
        best: dict[str, tuple[float, int]] = {}
        for name, rank, at in sorted(found):
            best_rank, first = best.setdefault(name, (rank, at))
            if rank == best_rank and at != first:
                same = normalise(headers[at]) == normalise(headers[first])
                cure = "Rename one" if same else f"Choose with --map '{name}=COLUMN'"
                raise FrugalError(
                    f"Both {headers[first]!r} and {headers[at]!r} may be the {name}. {cure}."
                )
        return {name: at for name, (_, at) in best.items()}


def _sheet(grid: Grid, names: _Names, if_none: Sequence[list[str]]) -> Sheet:
    lines = _filled(grid)
    top = list(islice(lines, 1 if grid.is_json else HEADER_WITHIN))
    if not top:
        return Sheet({}, [], "")
    first = list(filter(None, top[0][1]))
    for usual in if_none:
        if len(usual) == len(first) and first[0].replace(".", "").isdecimal():
            top = [("", usual)] if grid.is_json else [("", usual), *top]
    counts = [names.count(cells) for _, cells in top]
    start = counts.index(max(counts))
    headers = top[start][1]
    # A header may take two rows: one for each language, or groups above their columns.
    for at in (start - 1, start + 1):
        if 0 <= at < len(top) and (joined := names.joined(headers, top[at][1])):
            headers, start = joined, max(start, at)
    places = names.places(headers)
    others = {at: h or f"column {at + 1}" for at, h in enumerate(headers)}
    others = {at: header for at, header in others.items() if at not in places.values()}
    columns = {name: headers[at] for name, at in places.items()}

    def records() -> Iterator[Record]:
        for where, cells in chain(top[start + 1 :], lines):
            if cells == headers:  # exports joined end to end
                continue
            fault = "more cells than the header has" if any(cells[len(headers) :]) else ""
            cells += [""] * (len(headers) - len(cells))
            values = {name: cells[at] for name, at in places.items() if cells[at] != ABSENT}
            rest = {h: cells[at] for at, h in others.items() if cells[at] not in ("", ABSENT)}
            yield Record(where, values, rest, fault)

    return Sheet(columns, list(filter(None, headers)), grid.separator, Spool(records()))


def _filled(grid: Grid) -> Iterator[Line]:
    for where, cells in grid.lines:
        if set(tidy := [_tidy(cell) for cell in cells]) - {"", ABSENT}:
            yield where, tidy


def _tidy(cell: str) -> str:
    if cell == ABSENT:
        return cell
    text = (cell if cell.isprintable() else _UNPRINTABLE.sub("", cell)).strip()
    if text.startswith(("=", "'", "`")) and (match := _GUARDED.fullmatch(text)):
        text = match[1] or match[2] or ""
    return "" if text in _NULLS else cell if text == cell else text  # the cell may be Exact
