"""An export's rows as facts about orders, in the terms of store/order_facts.py. An order may take
a row for each of its items."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import lru_cache
from itertools import groupby

from frugal.files.sheets import Record, Sheet, Spool, bare
from frugal.shop.importing.common import NAMES, currency_of, identifier, money, words
from frugal.shop.money import exact, money_text
from frugal.shop.rows import Row, filled
from frugal.shop.store import order_facts
from frugal.shop.store.order_facts import CONTACTS, SENT, customer_key, state_of_lines
from frugal.shop.store.orders import order_key
from frugal.text import HAN

_ADDRESS = ("address", "address2", "district", "city", "province", "postcode", "country")
_MONEY = ("amount", "total", "refunded", "item_price", "item_total", "item_refunded")
_BLANKS = {"", "-", "--", "—", "/", "n/a", "none", "nil", "(null)", "<na>", "tbd", "无", "暂无"}
_YES, _NO = {"yes", "y", "true", "1", "是"}, {"no", "n", "false", "否"}
_OF_THE_WHOLE_ORDER = re.compile(r"order|grand|(?<!子)订单|总", re.I)
_MAY_HOLD = NAMES["orders"]["may_hold"]
_NOT_PAID = re.compile(NAMES["orders"]["patterns"]["not_paid"], re.I)
# A column for one of these fields settles the doubt that any unknown column left about the fact.
_SETTLED_BY = {
    "refunded": {"refunded", "item_refunded"},
    "paid": {"amount"},
    "total": {"amount", "total"},
}
_STATUSES = ("status", "payment", "fulfilment", "refund_status")
_REFUNDS = {"partly_refunded": "part", "refunded": "full", "refund_done": "done"}
_MOST_TELLING_FIRST = ("delivered", "partly_shipped", "shipped", "unshipped")


class OrderReader:
    def __init__(self, sheet: Sheet, timezone: tzinfo, ignored: Sequence[str]) -> None:
        self._sheet, self._timezone = sheet, timezone
        self._number = sheet.numbers(*_MONEY)
        self._days = sheet.days("placed", "delivered")
        self._today = str(datetime.now(timezone).date())
        # By header, the fact that each column of unknown meaning may be about.
        self._unread = {h: fact for h in sheet.other_headers if (fact := _may_hold(h))}
        self._ignored = [h for h in self._unread if bare(h) in map(bare, ignored)]
        self._settled = [fact for fact, by in _SETTLED_BY.items() if by & sheet.columns.keys()]

    def orders(self) -> Iterator[tuple[str, list[Record]]]:
        """Each order's key and rows, however far apart they stand."""
        for key, group in groupby(Spool(self._keyed_rows()), lambda pair: pair[0]):
            yield key, [record for _, record in group]

    def _keyed_rows(self) -> Iterator[tuple[str, Record]]:
        """Without the cells that state nothing."""
        key, may_be_yes = "", self._sheet.columns.get("refunded", "").lower() == "refunded"
        for record in self._sheet.records:
            cells = {k: v for k, v in record.values.items() if v.lower() not in _BLANKS}
            customer = cells.get("customer", "").lower()
            # All guests share one id, and beside an email, "Pat Lee" is a name and no id.
            if customer in ("0", "guest") or (" " in customer and "email" in cells):
                del cells["customer"]
            if cells.get("tracking", "").lower() in ("0", "na", "pending"):
                del cells["tracking"]
            if may_be_yes and cells.get("refunded", "").lower() in _YES:
                cells |= {"refunded": "0", "refund_status": "partial"}  # of an unknown size
            # Under merged cells, an order's later rows hold only their item.
            if cells.keys() & {"order_id", "customer", "email"} or "item_title" not in cells:
                key = order_key(cells.get("order_id", "")).removesuffix(".0") or f" {record.where}"
            unread = {h: v for h, v in record.others.items() if h in self._unread}
            yield key, Record(record.where, cells, unread, record.is_too_long)

    def facts(self, records: list[Record]) -> Row:
        """What the rows of one order state."""
        stated: dict[str, dict[str, None]] = {}  # each field's different values, in their order
        for record in records:
            record.check()
            for name, text in record.values.items():
                text = customer_key(identifier(text)) if name in CONTACTS else text
                stated.setdefault(name, {})[text] = None

        def only(name: str) -> str:
            if len(found := stated.get(name, ())) > 1:
                raise ValueError(f"the rows of this order differ in {self._sheet.columns[name]}")
            return next(iter(found), "")

        if "order_id" not in stated:
            raise ValueError("no order id")
        tracking = (identifier(t.removeprefix("No:")) for t in stated.get("tracking", ()))
        facts: Row = {
            "order_id": identifier(records[0]["order_id"].lstrip("# ")),
            "customer": only("customer"),
            "email": only("email"),
            "phone": only("phone") or customer_key(identifier(only("billing_phone"))),
            "currency": currency_of(self._sheet, records, *_MONEY),
            "tracking": ", ".join(tracking),
            "carrier": ", ".join(stated.get("carrier", ())),
            "address": _address([only(name) for name in _ADDRESS]) if "address" in stated else "",
            "amended_address": only("amended_address"),
            "placed": self._date(min(stated.get("placed", [""]))),
            "delivered": max(map(self._date, stated.get("delivered", [""]))),
            "items": [self._item(record) for record in records],
            "ignored": self._ignored,
        }
        states, items = list(map(self._state, records)), facts["items"]
        # Until an order is paid, the amount paid is 0, which must not outlast the payment.
        is_awaited = states[0].get("payment") in ("unpaid", "awaited")
        is_paid = "amount" in stated and not (is_awaited and not self._money(records[0], "amount"))
        self._add_money(facts, records, "amount" if is_paid else "total", "total")
        self._add_money(facts, records, "refunded", "refunded")
        if facts.get("refunded", [0])[0] or any(item.get("refunded") for item in items):
            facts["called_refunded"] = state_of_lines(states).get("refund") == "full" or None
            # Where a figure is given, it says how much of the order a word for refunds is about.
            states = [each | {"refund": "part"} if "refund" in each else each for each in states]
        for item, state in zip(items, states, strict=True):
            item |= {"state": state} if "line" in item and state else {}
        facts["items"] = [item for item in items if item.keys() - {"quantity"}]
        facts["unread"] = {
            fact: header
            for record in records
            for header, text in record.others.items()
            if header not in self._ignored and (fact := self._in_doubt(header, text, facts))
        }
        if stated.keys() >= {"refund_id", "refunded"}:
            facts.setdefault("doubt", "An export lists single refunds, and may not list them all.")
        facts["unread"] |= dict.fromkeys(self._settled, "")
        return filled(facts | state_of_lines(states))

    def _state(self, record: Record) -> Row:
        """Where no status says how far the order has come, a day of delivery or dispatch does."""
        state = dict(_state_in(*(record[name] for name in _STATUSES)))
        if bare(record["cancelled"]) not in ("", "0", "no", "false"):
            state["cancelled"] = True
        for stage in filter(record.values.get, ("delivered", "shipped")):
            day = self._date(record[stage])
            is_to_come = re.match(r"\d{4}-", day) and day > self._today
            may_be_a_wish = "delivery" in self._sheet.columns[stage].lower()
            if re.search("[1-9]", day) and not (is_to_come or may_be_a_wish):
                state.setdefault("stage", stage)
        return state

    def _in_doubt(self, header: str, text: str, facts: Row) -> str | None:
        """The fact that this cell of an unknown column may contradict, or else its header if it
        may be what was really paid."""
        fact, has_figure = self._unread[header], bool(re.search("[1-9]", text))
        if fact == "refunded":
            says_so = text.lower() in _YES or _means("refund_status", text) & _REFUNDS.keys()
            return fact if has_figure or says_so else None
        if text.lower() in _NO or not text.strip("0.,"):
            return fact if header.lower() in ("paid", "is paid", "is_paid") else None
        try:
            figure = self._number(text) if has_figure else 0
        except ValueError:
            return fact if "%" in text and fact != "other" else None
        # In a file with no total to compare it with, it must at least be written as money.
        amount = order_facts.amount_of(facts)
        is_less = 0 < figure < amount if amount else figure > 0 and not text.isdecimal()
        if is_less and fact != "paid" and not _NOT_PAID.search(header):
            return header
        is_odd = text.lower() not in _YES and figure not in (0, exact(facts.get("total", 0)))
        return fact if is_odd and fact != "other" else None

    def _item(self, record: Record) -> Row:
        item = {
            "line": identifier(record["line_id"]),
            "id": str(record["item_id"]),
            "title": str(record["item_title"]),
            "price": self._money(record, "item_price"),
            "quantity": self._money(record, "quantity"),
            "total": self._money(record, "item_total"),
            "refunded": self._money(record, "item_refunded"),
        }
        if self._sheet.columns.get("item_price") == "item-price":  # Amazon's is the whole line's
            item["total"] = item.pop("price")
        return filled(item)

    def _add_money(self, facts: Row, records: list[Record], field: str, of_item: str) -> None:
        """A column of money holds the order's figure, perhaps on every row, or each line's own."""
        figures = [self._money(record, field) for record in records]
        if not (given := [figure for figure in figures if figure is not None]):
            return
        items, header = facts["items"], self._sheet.columns[field]
        has_line_ids = all("line" in item for item in items)
        # The items' prices say nothing of how a refund is written.
        priced = [item for item in items if item.keys() & {"price", "total"}]
        prices = [] if field == "refunded" else list(map(order_facts.line_total, priced))
        are_prices = prices == [exact(each) for each in given]
        is_repeated = len(given) > 1 and len(set(given)) == 1
        # A figure that is more than one of the lines costs cannot be each line's own.
        is_above_lines = len(prices) > 1 and exact(given[0]) > min(prices)
        is_total = "total" in header.lower() and not (is_repeated and are_prices)
        is_named_whole = is_total or _OF_THE_WHOLE_ORDER.search(header)

        if len(set(given)) > 1:
            if not (has_line_ids or are_prices or field == "refunded"):
                cure = "if that is each item's, add --map 'item_total=COLUMN'"
                raise ValueError(f"the rows of this order differ in {header}; {cure}")
            is_by_line = True
        elif has_line_ids and is_repeated and are_prices:
            is_by_line = True
        elif is_named_whole or (is_repeated and is_above_lines):
            is_by_line = False
        else:
            is_by_line = has_line_ids or (is_repeated and are_prices)
            if is_repeated and given[0] and not has_line_ids:
                once, summed = (exact(given[0]) * count for count in (1, len(given)))
                both = (money_text(each, facts["currency"]) for each in (once, summed))
                facts["doubt"] = f"The export's {header} may mean {' or '.join(both)} in all."
        if is_by_line:
            for item, figure in zip(items, figures, strict=True):
                item |= filled({of_item: figure})
        elif field == "refunded":
            facts["refunded"] = given[:1]
        else:
            facts["paid" if field == "amount" else "total"] = given[0]

    def _money(self, record: Record, field: str) -> float | None:
        if not (text := record.values.get(field)):
            return None
        if "refunded" not in field:
            return money(self._number(text), self._sheet.columns[field])
        # A refund that is only asked for, or was refused, has a figure too.
        state = _means("refund_status", record["refund_status"])
        if "no_refund" in _means("refund_status", text) or state & {"no_refund", "unknown"}:
            return None
        text = text[1:-1] if text[0] + text[-1] == "()" else text  # an accountant's minus
        return money(abs(self._number(text)), self._sheet.columns[field])

    def _date(self, text: str) -> str:
        """The day in the shop's time zone, or as it is written if that is not clear."""
        if not text:
            return ""
        with suppress(ValueError, OverflowError):
            moment = self._days.moment(text)
            return str((moment.astimezone(self._timezone) if moment.tzinfo else moment).date())
        with suppress(ValueError):
            return str(self._days.day(text))
        return text


def _may_hold(header: str) -> str | None:
    """The first fact whose pattern in names.toml fits, unless that is "nothing"; or "other"."""
    fits = (fact for fact, pattern in _MAY_HOLD.items() if re.search(pattern, header, re.I))
    return None if (fact := next(fits, "other")) == "nothing" else fact


def _address(parts: list[str]) -> str:
    parts = [part.removesuffix(".0") for part in parts]  # a data frame saves a postcode as 62701.0
    street = " ".join(filter(None, parts[:2]))
    if HAN.search(street):
        return "".join(part for part in parts[4:1:-1] if part not in street) + street
    return ", ".join(filter(None, [street, *parts[2:]]))


@lru_cache(1024)
def _means(field: str, text: str) -> frozenset[str]:
    """A status may say two things, as in "Shipped, partially refunded"."""
    tables = ["words"] if field == "status" else ["words", field]  # a column's own words win
    listed = (each for table in tables for each in words("orders", table).items())
    known = {word: meaning for meaning, spellings in listed for word in spellings}
    text = text.removeprefix("wc-")
    parts = [text] if bare(text) in known else re.split(r"[,，、;/(（]| - | and ", text)
    return frozenset(known.get(word, "unknown") for word in map(bare, parts) if word)


@lru_cache(1024)
def _state_in(*texts: str) -> Row:
    """What a row's columns about status say of payment, fulfilment and refunds."""
    said = {field: str(text) for field, text in zip(_STATUSES, texts, strict=True) if text}
    by_field = {field: _means(field, text) for field, text in said.items()}
    meant = set[str]().union(*by_field.values())

    # An empty text clears the unknown word that an earlier file left.
    odd = {field: text if "unknown" in by_field[field] else "" for field, text in said.items()}
    if meant & {"processing", "cancelled", *SENT}:
        odd = {"status": "", "fulfilment": ""} | odd
    state: Row = {"odd": odd}

    if "unpaid" in meant:
        state["payment"] = "unpaid" if "unpaid" in by_field.get("payment", ()) else "awaited"
    elif meant & {"paid", "processing"}:
        state["payment"] = "paid"

    stages = meant | ({"unshipped"} if "processing" in meant else set())
    state["stage"] = next((stage for stage in _MOST_TELLING_FIRST if stage in stages), None)
    if "cancelled" in meant or {"processing", *SENT} & by_field.get("status", set()):
        state["cancelled"] = "cancelled" in meant
    state["refund"] = next((_REFUNDS[name] for name in _REFUNDS if name in meant), None)
    # Where a whole refund closes an order, one that succeeded on a delivered order is of a part.
    if state["stage"] == "delivered" and "refund_done" in _means("status", texts[-1]):
        state["refund"] = "part"
    if any({"refunded", "unknown"} <= each for each in by_field.values()):
        state["refund"] = "part"  # as in "Refunded (shipping only)"
    return filled(state)
