"""What commands print. No text from a customer or a server can drive the terminal."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import typer

# With the marks that reverse the order in which text is displayed.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Without control characters, through which a customer's words could drive the terminal."""
    return _CONTROL.sub("", text)


def print_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, default=str)  # which escapes only the first 32
    print(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text), flush=True)


def print_text(text: str, end: str = "\n") -> None:
    print(printable(text), end=end, flush=True)


def print_result(value: object, text: str, as_json: bool) -> None:
    print_json(value) if as_json else print_text(text)


def print_rows(
    rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = (), as_json: bool = False
) -> None:
    """A table of these columns, or of all."""
    if as_json:
        for row in rows:
            print_json(row)
        return
    from rich.console import Console
    from rich.table import Column, Table

    def cell(name: str, value: Any) -> str:
        if name in ("at", "opened", "updated"):
            return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(value))
        return "" if value is None else printable(str(value))

    columns = columns or list(rows[0])
    # The first column is what the next command takes, so it is never broken across lines.
    headers = [Column(name, overflow="fold", no_wrap=name == columns[0]) for name in columns]
    table = Table(*headers, box=None)
    for row in rows:
        table.add_row(*(cell(name, row[name]) for name in columns))
    Console(markup=False, emoji=False).print(table)


def note(text: str) -> None:
    """On stderr, so that stdout can be piped."""
    typer.secho(printable(text), err=True, dim=True)


def dollars(usd: float | None) -> str:
    return "price unknown" if usd is None else f"${usd:.6f}"
