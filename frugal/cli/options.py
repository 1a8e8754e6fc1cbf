"""What the commands share. Command modules import anything heavy inside the command, so that
`frugal --help` is instant."""

import io
import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from frugal import project
from frugal.errors import FrugalError

if TYPE_CHECKING:
    import sqlalchemy as sa

MAX_BYTES = 16 << 20
# With the marks that reverse the order in which text is displayed.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _or_main_domain(name: str) -> str:
    from frugal.settings import load_settings

    return name or project.main_of([*project.domains(), *load_settings().domains])


Shop = Annotated[str, typer.Option("--shop", help="The shop to work in.")]
DomainName = Annotated[
    str,
    typer.Option(
        "--domain",
        callback=_or_main_domain,
        help="A folder under app/domains/, or a table in frugal.toml. By default, the shop.",
    ),
]
Customer = Annotated[
    str | None,
    typer.Option("--customer", help="Who is signed in. The sample shop has a default."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")]


def print_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, default=str)  # which escapes only the first 32
    print(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text), flush=True)


def note(text: str) -> None:
    """Progress and cost go to stderr, so that stdout can be piped."""
    typer.secho(printable(text), err=True, dim=True)


def dollars(usd: float | None) -> str:
    return "price unknown" if usd is None else f"${usd:.6f}"


def read_lines(file: IO[bytes]) -> list[str]:
    """The lines of a file of messages, blank ones included."""
    from frugal.files.grids import decode

    if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise FrugalError(f"The file is over {MAX_BYTES >> 20} MB. Split it.")
    try:
        return [line.strip() for line in io.StringIO(decode(data), newline=None)]
    except ValueError:
        raise FrugalError("The input is not text. Save it as UTF-8, a message a line.") from None


def printable(text: str) -> str:
    """Without control characters, through which a customer's words could drive the terminal."""
    return _CONTROL.sub("", text)


def print_rows(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], as_json: bool) -> None:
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

    # The first column is what the next command takes, so it is never broken across lines.
    headers = [Column(name, overflow="fold", no_wrap=name == columns[0]) for name in columns]
    table = Table(*headers, box=None)
    for row in rows:
        table.add_row(*(cell(name, row[name]) for name in columns))
    Console(markup=False, emoji=False).print(table)


@contextmanager
def database() -> Iterator["sa.Connection"]:
    from frugal.settings import load_settings
    from frugal.storage.database import Database

    with closing(Database(load_settings().database)) as db, db.begin() as connection:
        yield connection
