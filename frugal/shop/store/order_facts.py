"""What exports have stated about an order, fact by fact, and the order that follows from it.

payment     "paid"; "unpaid" from a payment column; "awaited" from a status, until it moves on
stage       how far fulfilment has come, one of STAGES; `furthest` is the furthest ever stated
cancelled   true or false
refund      "part", "full", or "done" for a finished refund of unstated size
refunded    every figure that exports have given as refunded, oldest first
paid, total the amount paid, and the order's total; without either, the items' sum stands in
odd         by field, status words that have no known meaning
items       each with its own `state` (the first four facts, and `odd`) if it has a `line` id
doubt       why the amount that the last file gave is not sure
unread      by fact, the header of a column that may have been about it, and was not understood
            (a column that may be about anything is its own key)
undone      "cancelled" or "paid", if one export said so and a later one said otherwise
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from frugal.files.cells import same_currency
from frugal.shop.money import exact, money_text, number
from frugal.shop.rows import Row, filled

STAGES = ("unshipped", "partly_shipped", "shipped", "delivered")
SENT = STAGES[1:]
_PAYMENTS = ("paid", "awaited", "unpaid")
CONTACTS = ("customer", "email", "phone")  # the first that is known owns the order
_FACTS_OF_STATUS: dict[str, Row] = {
    "unpaid": {"payment": "awaited"},
    "paid": {"payment": "paid"},
    "cancelled": {"cancelled": True},
    "refunded": {"refund": "full"},
    "partly_refunded": {"refund": "part"},
    "unknown": {},
    **{stage: {"stage": stage} for stage in STAGES},
}
_SETTLED_BY = {"refunded": (), "total": ("paid", "total")}
_SHOWN_AS_STATED = ("currency", "placed", "delivered", "carrier", "tracking")


def customer_key(customer: str) -> str:
    """An email address has no case, and a phone number no spaces. Any other id is exact."""
    if "@" in customer:
        return customer.lower()
    return re.sub(r"[ ().-]", "", customer) if re.fullmatch(r"\+[\d ().-]+", customer) else customer


def owner(facts: Row) -> str | None:
    return next((facts[name] for name in CONTACTS if name in facts), None)


def facts_of(order: Row) -> Row:
    """The facts of an order that is given as `Backend` returns one."""
    facts = filled(order | {"customer": customer_key(order["customer"])})
    status = facts.pop("status")
    facts |= {"total": facts.pop("amount", None), "refunded": [facts.get("refunded", 0)]}
    return filled(facts | _FACTS_OF_STATUS.get(status, {"odd": {"status": status}}))


def state_of_lines(states: list[Row]) -> Row:
    """An order's payment, fulfilment and refund, where each of its lines may have its own."""
    if len(states := [state for state in states if state]) < 2:
        return states[0] if states else {}

    def stated(name: str) -> set[Any]:
        return {state[name] for state in states if name in state}

    found = {"payment": max(stated("payment"), key=_PAYMENTS.index, default=None)}
    found["cancelled"] = all(stated("cancelled")) if stated("cancelled") else None
    stages = {s["stage"] for s in states if "stage" in s and not s.get("cancelled")}
    found["stage"] = min(stages, key=STAGES.index, default=None)
    if found["stage"] == "unshipped" and len(stages) > 1:
        found["stage"] = "partly_shipped"
    if refunds := stated("refund"):
        are_alike = len(refunds) == 1 and all("refund" in state for state in states)
        found["refund"] = refunds.pop() if are_alike else "part"
    odd = (pair for state in states for pair in state.get("odd", {}).items())
    return filled(found | {"odd": dict(sorted(odd))})  # a word sorts after "", and so wins


def merge(old: Row, new: Row) -> Row:
    """The facts once a file has stated `new`. ValueError if they cannot be of one order."""
    _check_owner(old, new)
    items = _merge_items(old.get("items", []), new.get("items", []))
    if any("state" in item for item in new.get("items", [])):  # perhaps only some of the lines
        new = new | state_of_lines([item.get("state", {}) for item in items])
    elif new.keys() & {"stage", "cancelled"}:
        items = [filled(item | {"state": None}) for item in items]
    facts: Row = old | new | {"items": items}
    if re.match(r"\d{4}-", old.get("placed", "")):  # a later "Date" is that of a parcel or a refund
        facts["placed"] = min(old["placed"], facts["placed"])
    was_paid = old.get("payment") == "paid"
    if new.get("payment") == "awaited" and (was_paid or old.get("stage") in SENT):
        facts["payment"] = old.get("payment")  # "pending" is an older word, or is about the parcel
    if "stage" in new:
        # Most platforms never learn of a delivery, and go on saying "fulfilled".
        if (old.get("stage"), new["stage"]) == ("delivered", "shipped"):
            facts["stage"] = "delivered"
        facts["furthest"] = max(old.get("furthest", STAGES[0]), new["stage"], key=STAGES.index)
        if new["stage"] != "unshipped" and old.get("payment") == "awaited":
            facts["payment"] = new.get("payment", "paid")
    if old.get("refund") == "full":
        facts["refund"] = "full"
    if "paid" in new and "total" not in new:
        facts.pop("total", None)
    if new.keys() & {"paid", "total"} and "doubt" not in new:
        facts.pop("doubt", None)
    adds_lines = len(items) > len(old.get("items", [])) and all("line" in item for item in items)
    if not adds_lines:
        facts |= _contradictions(old, facts)
    try:
        facts["currency"] = same_currency(old.get("currency"), new.get("currency"))
    except ValueError:
        facts["other_currency"] = old["currency"]
    facts["refunded"] = list(dict.fromkeys(old.get("refunded", []) + new.get("refunded", [])))
    for name in "odd", "unread":
        facts[name] = filled(old.get(name, {}) | new.get(name, {}))
    ignored = facts.pop("ignored", ())  # the headers that the operator has said are no money
    facts["unread"] = {fact: h for fact, h in facts["unread"].items() if h not in ignored}
    return filled(facts)


def _contradictions(old: Row, facts: Row) -> Row:
    """The later export may be the older one, or list only a parcel's items, so staff decide."""
    found = {}
    if old.get("cancelled") and not facts["cancelled"]:
        found["undone"] = "cancelled"
    if (old.get("payment"), facts.get("payment")) == ("paid", "unpaid"):
        found["undone"] = "paid"
    before, after = amount_of(old), amount_of(facts)
    if not (before and after):
        return found
    if facts.keys() & {"paid", "total"}:  # a stated amount settles a derived one, and may fall
        is_odd = after > before and bool(old.keys() & {"paid", "total"})
    else:
        lines = facts["items"]
        is_discount = len(lines) == len(old["items"]) and any("total" in each for each in lines)
        is_odd = after > before or (after < before and not is_discount)
    if is_odd and old.get("payment") not in ("unpaid", "awaited"):
        found["doubt"] = f"Exports give both {before} and {after} as the amount."
    return found


def status_of(facts: Row) -> str:
    """In doubt it is the export's own words, which allow no action."""
    stage, amount = facts.get("stage"), amount_of(facts)
    if facts.get("cancelled"):
        return "cancelled"
    if facts.get("refund") == "full" or (amount and stated_refund(facts) >= amount):
        return "refunded"
    if facts.get("odd"):
        return ", ".join(dict.fromkeys(facts["odd"].values()))
    if facts.get("payment") in ("unpaid", "awaited"):
        return f"{stage}, unpaid" if stage in SENT else "unpaid"
    if stage in SENT:
        return str(stage)
    if facts.get("payment") == "paid" or (stage and "refund" in facts):
        return "paid"
    return {"part": "partly_refunded", "done": "refunded"}.get(facts.get("refund", ""), "unknown")


def amount_of(facts: Row) -> Decimal | None:
    if stated := [exact(facts[name]) for name in ("paid", "total") if name in facts]:
        return min(stated)
    items = facts.get("items", [])
    if not items or not all("total" in item or "price" in item for item in items):
        return None
    return sum(map(line_total, items), Decimal(0))


def line_total(item: Row) -> Decimal:
    if "total" in item:
        return exact(item["total"])
    return exact(item["price"]) * exact(item.get("quantity", 1))


def stated_refund(facts: Row) -> Decimal:
    by_item = sum(exact(item.get("refunded", 0)) for item in facts.get("items", []))
    figure = max(map(exact, [by_item, *facts.get("refunded", [])]))
    is_whole = facts.get("refund") == "full" or (facts.get("refund") == "done" and not figure)
    return max(figure, amount_of(facts) or figure) if is_whole else figure


def refund_doubt(facts: Row, made_here: Row) -> str | None:
    """Why the refunds of the exports and those made here cannot be added up for sure.

    `made_here` has their sum as `amount`, and as `totals` the order's refunded total before and
    after each. An export that gives one of those totals either lags or counts them.
    """
    if not made_here or "doubt" in made_here:
        return made_here.get("doubt")
    stated, totals = number(stated_refund(facts)), made_here["totals"]
    if stated in totals or totals[-1] in facts.get("refunded", []):
        return None
    ours, theirs = (money_text(x, facts.get("currency")) for x in (made_here["amount"], stated))
    return f"The agent refunded {ours}. An export says {theirs} is refunded, and may not count it."


def shown(facts: Row, made_here: Row, status: str, address: str | None) -> Row:
    """The order as `Backend` returns it."""
    amount = amount_of(facts)
    refunded = max(stated_refund(facts), exact(made_here.get("totals", [0])[-1]))
    is_settled = amount is not None and refunded >= amount
    doubts = [] if is_settled else [refund_doubt(facts, made_here), *_doubts(facts, refunded)]
    items = [
        {name: value for name, value in item.items() if name not in ("line", "state")}
        | {"quantity": item.get("quantity", 1)}
        for item in facts.get("items", [])
        if item.keys() & {"id", "title"}
    ]
    stage = facts.get("stage")
    order = {
        "order_id": facts["order_id"],
        "status": status,
        "fulfilment": stage if stage in SENT and stage != status else None,
        "amount": None if amount is None else number(amount),
        "refunded": number(refunded),
        **{name: facts.get(name) for name in _SHOWN_AS_STATED},
        "address": address,
        "items": items,
        "unclear": " ".join(filter(None, doubts)),
    }
    return filled(order)


def _doubts(facts: Row, refunded: Decimal) -> Iterator[str]:
    text = partial(money_text, currency=facts.get("currency"))
    yield facts.get("doubt", "")
    if facts.keys() >= {"paid", "total"} and facts["total"] < facts["paid"]:
        yield f"Exports give both {text(facts['paid'])} and {text(facts['total'])} as paid."
    if "other_currency" in facts:
        yield f"Exports give both {facts['other_currency']} and {facts['currency']}."
    if (figures := [each for each in facts.get("refunded", []) if each]) != sorted(figures):
        yield f"Exports give {' and then '.join(map(text, figures))} as refunded."
    if facts.get("refund") == "part" and not refunded:
        yield "An export says that part is refunded, but not how much."
    if "called_refunded" in facts:
        yield f"An export calls it refunded, but gives only {text(refunded)}."
    if facts.get("stage") == "unshipped" and facts.get("furthest") in SENT:
        yield "One export says that it has been sent, and a later one that it has not."
    if "undone" in facts:
        yield f"One export says that it is {facts['undone']}, and a later one that it is not."
    if status_of(facts) == "paid" and "tracking" in facts:
        yield "No export says that it has been sent, but it has a tracking number."
    for header in unread_columns(facts):
        yield f"An export's column {header} was not read, and may change the amounts."


def unread_columns(facts: Row) -> list[str]:
    """Those that may still matter, as no stated amount stands in their place."""
    unread = facts.get("unread", {}).items()
    return [h for fact, h in unread if facts.keys().isdisjoint(_SETTLED_BY.get(fact, ["paid"]))]


def _check_owner(old: Row, new: Row) -> None:
    before, now = owner(old), owner(new)
    if not before and not now:
        raise ValueError("no customer")
    is_same = before in map(new.get, CONTACTS) or now in map(old.get, CONTACTS)
    if before and now and not is_same:
        raise ValueError("this order id is already another customer's")


def _merge_items(old: list[Row], new: list[Row]) -> list[Row]:
    """A file may list only some of an order's lines. One that lists others, with no line ids to
    tell them apart, may only spell them differently, so its list replaces the old."""
    merged, unmatched, added = list(old), list(range(len(old))), []
    for item in new:
        at = next((at for at in unmatched if _is_same_line(old[at], item)), None)
        if at is None:
            added.append(item)
        else:
            unmatched.remove(at)
            merged[at] = old[at] | item
    dropped = {at for at in unmatched if added and not ("line" in old[at] and "line" in added[0])}
    return [item for at, item in enumerate(merged) if at not in dropped] + added


def _is_same_line(one: Row, other: Row) -> bool:
    name = next((name for name in ("line", "id", "title") if name in one and name in other), None)
    return name is None or bool(one[name] == other[name])
