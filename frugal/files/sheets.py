"""Any table file as records, with its columns recognised by name."""

import csv
import io
import pickle
import re
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any

from frugal.errors import FrugalError
from frugal.files import grids
from frugal.files.cells import DayReader, currency_of_header, number_reader
from frugal.text import normalise

MAX_BYTES = 500 * 2**20
HEADER_WITHIN = 30  # rows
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
    is_too_long: bool = False  # so its cells may be under the wrong headers

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def check(self) -> None:
        if self.is_too_long:
            raise ValueError("more cells than the header has")


class Spool:
    """Items kept in a temporary file, so that a large table takes little memory. They are read in
    the order of their keys, and within a key in the order in which they came."""

    def __init__(self, keyed: Iterable[tuple[str, Any]]) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)  # no name means a temporary file
        weakref.finalize(self, self._db.close)
        self._db.execute("CREATE TABLE items (key TEXT, item BLOB)")
        rows = ((key, pickle.dumps(item)) for key, item in keyed)
        self._db.executemany("INSERT INTO items VALUES (?, ?)", rows)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        for key, item in self._db.execute("SELECT key, item FROM items ORDER BY key, rowid"):
            yield key, pickle.loads(item)


@dataclass
class Sheet:
    headers: list[str]
    columns: dict[str, str]  # each field's header, which a caller may change before it reads
    spools: list[Spool]  # of each row's place, its cells by header, and whether it has too many
    separator: str = ""
    unread: list[str] = field(default_factory=list)  # a workbook's sheets of another shape

    @property
    def records(self) -> Iterator[Record]:
        for _, (where, cells, is_too_long) in chain(*self.spools):
            values = {name: cells.pop(h) for name, h in self.columns.items() if h in cells}
            others = {header: cell for header, cell in cells.items() if cell}
            yield Record(where, values, others, is_too_long)

    @property
    def other_headers(self) -> list[str]:
        return [header for header in self.headers if header not in self.columns.values()]

    def take_in(self, other: "Sheet") -> None:
        """Add the rows of a sheet that has the same fields, however it spells their headers."""
        ours = {header: self.columns[name] for name, header in other.columns.items()}
        rows = (
            (key, (where, {ours.get(h, h): cell for h, cell in cells.items()}, is_too_long))
            for key, (where, cells, is_too_long) in chain(*other.spools)
        )
        self.spools.append(Spool(rows))
        self.headers = list(dict.fromkeys(self.headers + other.other_headers))

    def cells(self, *fields: str) -> Iterator[str]:
        """Every value of these fields."""
        if self.columns.keys() & fields:
            yield from (record[name] for record in self.records for name in fields)

    def days(self, *fields: str) -> DayReader:
        """A reader for the dates in these fields, which share one order of day and month."""
        return DayReader(self.cells(*fields))

    def numbers(self, *fields: str) -> Callable[[str], Decimal]:
        """A reader for the numbers in these fields, which share one decimal mark."""
        return number_reader(self.cells(*fields), likely_mark="" if self.separator == ";" else ".")


def read_sheet(
    path: Path,
    aliases: Mapping[str, Sequence[str]],
    chosen: Mapping[str, str] | None = None,
    nested: Mapping[str, str] | None = None,
) -> Sheet:
    """Read CSV, TSV, Excel, JSON or JSON Lines, whatever the file is called.

    `aliases` gives each field's headers, best first. `chosen` names a field's header outright, or
    "" for none. A JSON list under a key of `nested` gives a row for each of its objects, whose
    columns start with that key's value. With no header, a column is called "column 1 of 6".
    """
    try:
        with path.open("rb") as file:
            sheets = _sheets(file, _Names(aliases, chosen or {}), nested or {})
    except UnicodeDecodeError:
        raise FrugalError(f"{path} mixes encodings. Save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise FrugalError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if not (sheets := {name: sheet for name, sheet in sheets.items() if sheet.headers}):
        raise FrugalError(f"{path} is empty.")
    best = sheets.pop(max(sheets, key=lambda name: len(sheets[name].columns)))
    if missing := [h for name, h in (chosen or {}).items() if h and name not in best.columns]:
        raise FrugalError(
            f"{path} has no column {missing[0]!r}. It has: {', '.join(best.headers)}."
        )
    for name, sheet in sheets.items():
        if sheet.columns.keys() == best.columns.keys():
            best.take_in(sheet)
        else:
            best.unread.append(f"sheet {name}")
    return best


@lru_cache(4096)
def bare(text: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", normalise(text))


class _Names:
    """Which field a header stands for."""

    def __init__(self, aliases: Mapping[str, Sequence[str]], chosen: Mapping[str, str]) -> None:
        if unknown := sorted(chosen.keys() - aliases.keys()):
            raise FrugalError(f"There is no field {unknown[0]!r}. Use: {', '.join(aliases)}.")
        self._chosen = {normalise(header): name for name, header in chosen.items() if header}
        listed = [(n, *each) for n in aliases if n not in chosen for each in enumerate(aliases[n])]
        listed.sort(key=lambda each: -each[1])  # a header of two fields is that of its better rank
        self._ranks = {bare(alias): (name, rank) for name, rank, alias in listed}

    def match(self, header: str) -> tuple[str, float] | None:
        """The field, and a rank that is lower for a better name."""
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

    def columns(self, headers: list[str]) -> dict[str, str]:
        """Each field's best header."""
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
        return {name: headers[at] for name, (_, at) in best.items()}


def _sheets(file: IO[bytes], names: _Names, nested: Mapping[str, str]) -> dict[str, Sheet]:
    """A workbook's sheets by name, or else the file's one table."""
    if not file.seekable():  # a pipe
        file = io.BytesIO(file.read(MAX_BYTES + 1))
    if file.seek(0, 2) > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES >> 20} MB; split it")
    file.seek(0)
    is_workbook = file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    file.seek(0)
    if is_workbook:
        return {name: _under_header(lines, names) for name, lines in grids.workbook_sheets(file)}
    text = grids.as_text(file)
    top = text.read(100_000).lstrip("\ufeff")
    text.seek(0)
    if re.match(r'\s*(\{\s*["}]|\[\s*[\[\]{])', top):
        return {"": _by_key(grids.json_rows(text, nested), names)}
    csv.field_size_limit(MAX_BYTES)

    def fit(separator: str) -> tuple[int, int]:
        """The right one gives most known headers, or else most cells."""
        rows = [*islice(csv.reader(io.StringIO(top), delimiter=separator), HEADER_WITHIN)]
        return max(map(names.count, rows), default=0), max(map(len, rows[:1]), default=0)

    separator = max(",\t;|", key=fit)
    return {"": _under_header(grids.csv_lines(text, separator), names, separator)}


def _by_key(rows: Iterable[tuple[str, dict[str, str]]], names: _Names) -> Sheet:
    tidied = ((where, {_tidy(k): _tidy(cell) for k, cell in row.items()}) for where, row in rows)
    spool = Spool(("", (where, cells, False)) for where, cells in tidied if any(cells.values()))
    headers = list({header: None for _, (_, cells, _) in spool for header in cells})
    return Sheet(headers, names.columns(headers), [spool])


def _under_header(lines: grids.Lines, names: _Names, separator: str = "") -> Sheet:
    """The header is the row that has most known names, since a title may stand above it."""
    lines = ((where, cells) for where, raw in lines if any(cells := list(map(_tidy, raw))))
    if not (top := list(islice(lines, HEADER_WITHIN))):
        return Sheet([], {}, [])
    start = max(range(len(top)), key=lambda at: names.count(top[at][1]))
    written = top[start][1]
    # A header may take two rows: one for each language, or groups above their columns.
    for at in (start - 1, start + 1):
        if 0 <= at < len(top) and (joined := names.joined(written, top[at][1])):
            written, start = joined, max(start, at)
    first = list(filter(None, written))
    if not names.count(written) and first[0].replace(".", "").isdecimal():  # a row of data
        written, start = grids.numbered_headers(len(first)), -1
    headers = [header or f"column {place}" for place, header in enumerate(written, 1)]
    empty = dict.fromkeys(headers, "")

    def rows() -> Iterator[tuple[str, Any]]:
        for where, cells in chain(top[start + 1 :], lines):
            if cells != written:  # exports joined end to end repeat their header
                filled = {h: cell for h, cell in zip(headers, cells, strict=False) if cell}
                yield "", (where, empty | filled, any(cells[len(headers) :]))

    return Sheet(list(filter(None, written)), names.columns(headers), [Spool(rows())], separator)


def _tidy(cell: str) -> str:
    text = (cell if cell.isprintable() else _UNPRINTABLE.sub("", cell)).strip()
    if text.startswith(("=", "'", "`")) and (match := _GUARDED.fullmatch(text)):
        text = match[1] or match[2] or ""
    return "" if text in _NULLS else cell if text == cell else text  # the cell may be Exact
