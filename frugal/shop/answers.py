"""The free answers about an order or a product, each given only if it is the whole answer."""

import re

from frugal.domain import Answer
from frugal.locales import base_language
from frugal.routing.rules import Rules
from frugal.session import Session
from frugal.shop.cards import card
from frugal.shop.money import money_text, price_text
from frugal.shop.rows import Row
from frugal.shop.wording import CODE
from frugal.text import HAN

MOST_ORDERS = 5
LONGEST_VALUE = 80  # a longer attribute is prose, from which a model should pick
_UNSPACED = str.maketrans("", "", " _-")
_LATIN_WORD = re.compile(r"\b[A-Za-z][a-z]+\b")


def about_orders(
    session: Session, plain: str, orders: list[Row], is_opening: bool
) -> Answer | None:
    rules = session.rules
    typed, plain = plain, _without_ids(rules, plain, [order["order_id"] for order in orders])
    # A bare number asks for the status only as an opening. Later, it answers a question.
    is_bare = is_opening and plain != typed and not rules.has("question", plain)
    is_asked = (is_bare or rules.has("order_status", plain)) and not rules.has("hurry", plain)
    rest = rules.cut(plain, "order_status", "order_words")
    if not is_asked or not rules.only_filler(rest) or len(orders) > MOST_ORDERS:
        return None
    if not all(rules.locales.has(f"status_{order.get('status')}") for order in orders):
        return None  # a status of the backend's own, which a model must put into words
    if any("fulfilment" in order or "unclear" in order for order in orders):
        return None  # the status is not the whole story
    lines = [_order_line(session, order, rules.has("tracking", plain)) for order in orders]
    return Answer("\n".join(lines), "order status")


def about_product(session: Session, plain: str, product: Row) -> Answer | None:
    rules = session.rules
    title = rules.plain(product["title"])
    plain = _without_ids(rules, rules.cut(plain.replace(title, " "), "place"), [product["id"]])
    offers = _price_and_stock(session, product)
    facts: dict[str, str | None] = {}
    for clause in rules.pattern("clause").findall(plain):
        asked, rest = _attributes(session, clause, product)
        offer = {name: fact for name, fact in offers.items() if rules.has(name, rest)}
        if asked and offer:
            return None  # "how much is the warranty?" asks for neither
        rest = rules.cut(rest, "price", "stock")
        if category := rules.plain(str(product.get("category") or "")):
            rest = rest.replace(category, " ")
        if not rules.only_filler(rules.cut(rest, "product_words")):
            return None
        facts |= asked | offer
    if not facts or None in facts.values():
        return None
    name = session.say("product_name", title=product["title"], id=product["id"])
    told = session.say("comma").join(filter(None, facts.values()))
    reason = f"product {', '.join(facts)}"
    return Answer(session.say("product", name=name, facts=told), reason, [card(session, product)])


def _attributes(session: Session, clause: str, product: Row) -> tuple[dict[str, str | None], str]:
    """The attributes that a clause asks for, each as a phrase if it is known; and the rest."""
    rules, asked = session.rules, {}
    for name, labels in rules.tables["attributes"].items():
        if (rest := rules.cut(clause, name)) != clause:
            label = labels.get(base_language(session.language))
            asked[name], clause = _fact(session, label, attribute_of(rules, product, name)), rest
    return asked, clause


def attribute_of(rules: Rules, product: Row, name: str) -> object:
    """Under any of the names that rules.toml gives it."""
    labels, columns = rules.tables["attributes"][name], product | product.get("attributes", {})
    values = {rules.plain(column).translate(_UNSPACED): value for column, value in columns.items()}
    names = name, labels["zh"], labels["en"], *labels.get("also", ())
    known = (values.get(rules.plain(column).translate(_UNSPACED)) for column in names)
    return next((each for each in known if each not in (None, "")), None)


def _fact(session: Session, label: str | None, value: object) -> str | None:
    if not label or isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    text, language = str(value), base_language(session.language)
    written_in = "zh" if HAN.search(text) else "en" if _LATIN_WORD.search(text) else language
    if len(text) > LONGEST_VALUE or written_in != language:
        return None  # a model must pick from it, or translate it
    return session.say("attribute", label=label, value=value)


def _price_and_stock(session: Session, product: Row) -> dict[str, str | None]:
    price, stock, told = price_text(product), product.get("stock"), None
    # With variants, the total says nothing of the one that the customer wants.
    if isinstance(stock, int) and not (stock and product.get("variants")):
        told = session.say("in_stock" if stock > 0 else "out_of_stock", count=stock)
    return {"price": price and session.say("price", price=price), "stock": told}


def status_in_words(session: Session, order: Row) -> str:
    phrase = f"status_{order.get('status')}"
    return session.say(phrase) if session.rules.locales.has(phrase) else order.get("status", "?")


def _order_line(session: Session, order: Row, wants_tracking: bool) -> str:
    parts = [status_in_words(session, order)]
    if order.get("refunded") and order["status"] != "refunded":
        refunded = money_text(order["refunded"], order.get("currency"))
        parts.append(session.say("order_refunded", amount=refunded))
    parts += [
        session.say(key, value=order[key]) for key in ("carrier", "tracking") if order.get(key)
    ]
    if wants_tracking and not order.get("tracking"):
        parts.append(session.say("no_tracking"))
    return session.say("order", id=order["order_id"], facts=session.say("comma").join(parts))


def _without_ids(rules: Rules, plain: str, ids: list[str]) -> str:
    known = {rules.plain(str(each)).lstrip("#") for each in ids}
    return " ".join(CODE.sub(lambda code: " " if code[0] in known else code[0], plain).split())
