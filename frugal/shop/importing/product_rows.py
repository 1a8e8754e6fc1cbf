"""What one row of a catalogue states, in the terms of store/offers.py. An empty cell states
nothing, except that an empty sale price ends a sale. A fact that is None is to be removed."""

import html
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, time, timedelta, tzinfo
from functools import lru_cache

from frugal.errors import FrugalError
from frugal.files.cells import DayReader, TwoWays
from frugal.files.importing import ImportJob
from frugal.files.sheets import Record, Sheet, bare
from frugal.shop.importing.common import NAMES, currency_of, money, words
from frugal.shop.rows import Row, filled

WORDS = words("catalog")
_HIDING = WORDS["unpublished"] | WORDS["no"]
_MINUS_ONE = ("-1", "−1", "(1)", "1-")  # WooCommerce's draft, in a spreadsheet's number formats
_PLATFORM_TYPE = re.compile(
    r"(simple|variable|variation|grouped|external|configurable|bundle|virtual|downloadable)"
    r"(, ?\w+)*"
)
_PARTS = {
    "name": "name 名称 名稱 名 nombre nom nome",
    "value": "values value 值 wert valor valeur",
    "visible": "visible 可见 可見 sichtbar visibilidade",
}
_UNSEEN = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)", re.I | re.S)
_INLINE_TAG = re.compile(r"</?(?:a|b|i|u|em|strong|span|sub|sup)\b[^<>]*>", re.I)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>|\\n")  # WooCommerce writes line breaks as \n
_BETWEEN_PAIRS = re.compile(r",(?=\w+=)")
_LINK = re.compile(r"https?://\S+?(?=[,|;]?\s|[,|;]https?:|$)")
_NO_SPECIFICATION = re.compile("|".join(NAMES["catalog"]["patterns"].values()), re.I)
_LONGEST_FIRST = sorted(WORDS["for_shoppers"], key=len, reverse=True)
_FOR_SHOPPERS = re.compile(f"(?:(?:{'|'.join(_LONGEST_FIRST)})s?){{1,5}}")
_NOTE = re.compile(r"[(（\[].*[)）\]]")
_PREFIX = re.compile(r"^(variant[ _]|g:)?((attributes|specs|specifications)\.)?", re.I)


class Privacy:
    """Which of the other columns shoppers may see. One is private unless it is known to be for
    them, or the operator has named it, in this import or an earlier one."""

    def __init__(self, job: ImportJob, earlier: dict[str, bool], products: Iterable[Row]) -> None:
        """Also removes what --hide names from these stored products."""
        self._named = (*job.show, *job.hide)
        hidden = {_key(name): False for name in job.hide}
        self.choices = earlier | {_key(name): True for name in job.show} | hidden
        self._decided: dict[str, bool] = {}
        self._stored: set[str] = set()
        for part in (each for p in products for each in (p, *p.get("variants", []))):
            for group in (part.get("attributes", {}), part.get("options", {})):
                self._stored.update(map(_key, group))
                for name in [name for name in group if _key(name) in hidden]:
                    del group[name]
        self._still_stored = self._stored - hidden.keys()

    def shows(self, header: str, *, platform_shows: bool | None = None) -> bool:
        default = _is_for_shoppers(header) if platform_shows is None else platform_shows
        self._decided[header] = is_shown = self.choices.get(_key(header), default)
        return is_shown

    def notes(self, headers: list[str]) -> list[str]:
        decided = self._decided | {h: self.shows(h) for h in headers if h not in self._decided}
        for name in self._named:
            if _key(name) not in self._stored | set(map(_key, decided)):
                others = ", ".join(decided)[:500]
                raise FrugalError(f"There is no column {name!r} to show or hide among: {others}.")
        hidden = [header for header, is_shown in decided.items() if not is_shown]
        remain = [h for h in hidden if _key(h) in self._still_stored]
        groups = {
            "Shown to customers (--hide COLUMN hides one)": [h for h in decided if decided[h]],
            "Private (--show COLUMN shows one)": [h for h in hidden if h not in remain],
            "Still shown as stored earlier (--hide COLUMN removes one, --show updates it)": remain,
        }
        return [f"{label}: {', '.join(names)}." for label, names in groups.items() if names]


class RowReader:
    def __init__(self, sheet: Sheet, privacy: Privacy, timezone: tzinfo) -> None:
        self._sheet, self._privacy, self._timezone = sheet, privacy, timezone
        self._number = sheet.numbers("price", "sale_price", "stock")
        self._days = DayReader(
            text
            for r in sheet.records
            for text in (r["sale_starts"], r["sale_ends"], r.others.get("created_at", ""))
        )
        # Magento's list of stock by source has a status, which says whether it is in stock.
        self._is_by_source = bare(sheet.columns.get("location", "")) == "sourcecode"
        hiding = ("published", "visibility", *(() if self._is_by_source else ("status",)))
        self._hiding = [name for name in hiding if name in sheet.columns]
        # Shopify's calls its count "Available", which elsewhere holds yes or no.
        # What is on hand includes what is already sold, so it yields to that count.
        may_count = "hand" in sheet.columns.get("stock", "hand").lower()
        self._available_is_count = may_count and any(
            cell.isdecimal() and (int(cell) > 1 or "location" in sheet.columns)
            for cell in (text[:9] for text in sheet.cells("available"))
        )

    def description(self, record: Record) -> Row:
        facts = {name: _plain(record[name]) for name in ("title", "brand", "category")}
        facts["category"] = facts["category"] or _kind(record)
        facts["description"] = _plain(f"{record['summary']} {record['description']}")
        links = {name: _LINK.match(record[name]) for name in ("image", "url")}
        return filled(facts | {name: link and link[0] for name, link in links.items()})

    def hidden_by(self, record: Record) -> dict[str, bool]:
        """For each column on publication that has a value, whether it hides the row."""
        said = {name: record[name].removesuffix(".0") for name in self._hiding if record[name]}
        return {name: text in _MINUS_ONE or bare(text) in _HIDING for name, text in said.items()}

    def attributes(self, record: Record) -> dict[str, str | None]:
        cells = {header: v for header, v in record.others.items() if not numbered(header)}
        cells |= pairs(cells.pop("additional_attributes", ""))
        found: dict[str, str | None] = {
            _attribute_name(header): _plain(value)
            for header, value in cells.items()
            if self._privacy.shows(header)
        }
        for (is_option, _), group in _numbered_groups(record).items():
            if not is_option and group.keys() >= {"name", "value"}:
                visible = _yes_or_no(group.get("visible", ""))
                # A variation's attributes are what the shopper chooses it by.
                visible = True if visible is None and has_parent(record) else visible
                if self._privacy.shows(group["name"], platform_shows=visible):
                    found[group["name"]] = _plain(group["value"])
                elif visible is False:
                    found[group["name"]] = None
        return found | filled({"type": _kind(record) if record["category"] else ""})

    def prices(self, record: Record) -> Row:
        facts: Row = filled({"currency": currency_of(self._sheet, [record], "price", "sale_price")})
        if bare(record["price"]):
            facts["price"] = self._price(record, "price")
        if "sale_price" in record.values:
            facts["sale_price"] = self._price(record, "sale_price") or None
        ends = {
            name: record[name] for name in ("sale_starts", "sale_ends") if name in record.values
        }
        if "sale_period" in record.values:
            start, *end = re.split(r"\s*/\s*(?=\d{4}-)", record["sale_period"], maxsplit=1)
            if start and not end:
                raise ValueError(f"{start!r} is not a period such as 2026-01-01/2026-01-31")
            ends = {"sale_starts": start, "sale_ends": "".join(end)}
        if facts.get("sale_price", True) is None:
            return facts | {"sale_starts": None, "sale_ends": None}
        return facts | {
            name: self._moment(text, is_end=name == "sale_ends") if text else None
            for name, text in ends.items()
        }

    def stock(self, record: Record) -> Row:
        count, said = record["stock"], record["status" if self._is_by_source else "available"]
        if self._available_is_count:
            count, said = said, ""
        facts: Row = {"backorder": _yes_or_no(record["backorder"])}
        with suppress(ValueError):  # it may be a word, such as "sold out"
            if count:
                facts["stock"], count = min(max(int(self._number(count)), 0), 10**9), ""
        if "stock" not in facts and bare(record["status"]) in WORDS["sold_out"]:
            said = said or record["status"]
        facts["available"] = _yes_or_no(said or count)
        if "tracker" in record.values and ("stock" in facts or record["price"]):
            facts["untracked"] = not record["tracker"]  # Shopify then writes a stock of 0
        return filled(facts)

    def _price(self, record: Record, field: str) -> float | None:
        text = record[field]
        is_none = not bare(text) or bare(text) in WORDS["no_price"]
        return None if is_none else money(self._number(text), self._sheet.columns[field])

    def _moment(self, text: str, is_end: bool) -> float:
        try:
            moment = self._days.moment(text)
        except TwoWays as doubt:
            if max(doubt.readings) >= datetime.now(self._timezone).date():
                raise
            moment = datetime.combine(max(doubt.readings), time())  # it is past, either way
        if is_end and moment.time() == time() and not moment.tzinfo and moment.year < 9999:
            moment += timedelta(1)  # a sale lasts through its last day
        return moment.replace(tzinfo=moment.tzinfo or self._timezone).timestamp()


def has_parent(record: Record) -> bool:
    return record["parent"] not in ("", "0")


def is_typed(record: Record) -> bool:
    """Whether its type is a platform's word, such as "variation", and not a kind of goods."""
    return bool(_PLATFORM_TYPE.fullmatch(record["type"]))


def options_of(record: Record, names: list[str]) -> dict[str, str]:
    """Shopify's. It names them on a product's first row only, so `names` are those known."""
    found = {}
    for (is_option, place), group in _numbered_groups(record).items():
        if is_option and group.get("value", "Default Title") != "Default Title":
            known = names[place - 1] if 0 < place <= len(names) else f"option {place}"
            found[group.get("name", known)] = str(group["value"])
    return found


def pairs(text: str) -> dict[str, str]:
    """Magento's "color=Red,size=S"."""
    parts = (part.partition("=") for part in _BETWEEN_PAIRS.split(text))
    return {name: value.strip('"') for name, _, value in parts if value}


@lru_cache(4096)
def numbered(header: str) -> tuple[bool, int, str] | None:
    """For a header such as "Option1 Name" or "属性 2 可见": whether it is an option (or else an
    attribute), its number, and which part of it the column holds."""
    text = bare(header)
    found = re.fullmatch(r"(\D*?)(option|attribut|atributo|属性|屬性)(\D*)(\d+)(\D*)", text)
    if not found or found[1].startswith("variant"):
        return None
    part = next((p for p, names in _PARTS.items() if any(n in text for n in names.split())), "")
    return found[2] == "option", int(found[4]), part


def _numbered_groups(record: Record) -> dict[tuple[bool, int], dict[str, str]]:
    groups: dict[tuple[bool, int], dict[str, str]] = {}
    for header, value in record.others.items():
        if found := numbered(header):
            groups.setdefault(found[:2], {})[found[2]] = str(value)
    return groups


@lru_cache(4096)
def _attribute_name(header: str) -> str:
    """Without the path that JSON gives it, or the note that Shopify adds to a metafield."""
    return re.sub(r" \(product\.metafields\..*\)", "", _PREFIX.sub("", header))


@lru_cache(4096)
def may_describe(header: str) -> bool:
    return not _NO_SPECIFICATION.search(header)


@lru_cache(4096)
def _is_for_shoppers(header: str) -> bool:
    name = _attribute_name(header)
    is_spec = header.lower().startswith(("specs.", "specifications."))
    is_known = is_spec or _FOR_SHOPPERS.fullmatch(bare(_NOTE.sub("", name)))
    return bool(is_known) and may_describe(name)


def is_marked_private(header: str) -> bool:
    """As "Price (wholesale)" is, which must not be taken for the price."""
    note = _NOTE.search(header)
    return bool(note and re.search(NAMES["catalog"]["patterns"]["private"], note[0], re.I))


@lru_cache(4096)
def _key(header: str) -> str:
    return bare(_attribute_name(header.strip()))


@lru_cache(256)
def _yes_or_no(text: str) -> bool | None:
    word = bare(text.removesuffix(".0"))
    if word in WORDS["no"] or word in WORDS["sold_out"]:
        return False
    return True if word in WORDS["yes"] or word in WORDS["in_stock"] else None


def _kind(record: Record) -> str:
    return "" if is_typed(record) else _plain(record["type"])


def _plain(text: str) -> str:
    if "<" in text or "\\n" in text:
        text = _TAG.sub(" ", _INLINE_TAG.sub("", _UNSEEN.sub(" ", text)))
    return " ".join(html.unescape(text).split())
