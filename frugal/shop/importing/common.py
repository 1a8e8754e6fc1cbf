"""What the imports of products and of orders share."""

import re
import tomllib
from decimal import Decimal
from functools import cache, reduce
from pathlib import Path
from typing import Literal

from frugal.errors import FrugalError
from frugal.files.cells import currency_in, currency_named, currency_of_header, same_currency
from frugal.files.importing import ImportJob, Report, read_table
from frugal.files.sheets import Record, Sheet, bare
from frugal.shop.money import number
from frugal.shop.own_words import own_words

NAMES = tomllib.loads(Path(__file__).with_name("names.toml").read_text("utf-8"))
MAX_MONEY = 10**12
MAX_ID_CHARS = 200
_IN_CENTS = re.compile(r"(\b|_)(cents|pence)\b|[(（:：]分[)）]", re.I)


def read(
    kind: Literal["catalog", "orders"], job: ImportJob, *needs: list[str]
) -> tuple[Sheet, Report]:
    aliases = {name: listed.split(",") for name, listed in NAMES[kind]["columns"].items()}
    for own in own_words():
        for name, headers in own.headers.get(kind, {}).items():
            if name not in aliases:
                raise FrugalError(f"words.toml: no field {name!r}. Use: {', '.join(aliases)}.")
            aliases[name][:0] = headers
    return read_table(job, aliases, *needs, nested=NAMES[kind]["nested"])


@cache
def words(kind: str, table: str = "words") -> dict[str, set[str]]:
    return {name: set(map(bare, text.split(","))) for name, text in NAMES[kind][table].items()}


def identifier(text: str) -> str:
    if "+" in text and re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", text):
        raise ValueError(f"a spreadsheet has rounded the id {text}; export that column as text")
    if len(text) > MAX_ID_CHARS:
        raise ValueError(f"an id is over {MAX_ID_CHARS} characters")
    whole = text.removesuffix(".0")  # a data frame saves 7 as 7.0
    return whole if whole.isdecimal() else str(text)


def money(amount: Decimal, header: str) -> float:
    amount = amount / 100 if _IN_CENTS.search(header) else amount
    if not 0 <= amount < MAX_MONEY:
        raise ValueError(f"{amount} is out of range for money")
    return number(amount)


def currency_of(sheet: Sheet, records: list[Record], *fields: str) -> str | None:
    """The one currency that these amounts are in, by their cells, their headers or its column."""
    found = set()
    for record in records:
        if record["currency"] and not currency_named(record["currency"]):
            raise ValueError(f"{record['currency']!r} is not an ISO 4217 currency code")
        found.add(currency_named(record["currency"]))
        for name in filter(record.values.get, fields):
            found |= {currency_in(record[name]), currency_of_header(sheet.columns[name])}
    return reduce(same_currency, sorted(filter(None, found)), None)
