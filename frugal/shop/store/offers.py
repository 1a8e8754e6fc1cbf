"""A stored product as a shopper sees it at one moment.

A product and each of its variants store what exports have stated: a regular `price`, a
`sale_price` from `sale_starts` until `sale_ends` (Unix times), `stock`, and whether it is
`available`, on `backorder` or `untracked`. Prices and stock are worked out when someone asks.
"""

import math
import time

from frugal.shop.rows import Row, filled

_DESCRIPTIVE = ("brand", "category", "description", "image", "url")
_PRICING = ("price", "sale_price", "sale_starts", "sale_ends", "currency")


def shown(product: Row, now: float) -> Row | None:
    """None if shoppers cannot see it."""
    stored = product.get("variants", [])
    variants = [each for each in stored if not each.get("unpublished")]
    title = product.get("title") or _shared_name(variants)
    if product.get("unpublished") or (stored and not variants) or not title:
        return None
    row = {"id": product["id"], "title": title}
    parts = [_offer(each, product, now) for each in variants]
    row |= _combined(parts, product) if parts else _offer(product, {}, now)
    sources = [*reversed(variants), product]  # the last that has a value gives it
    row |= {name: each[name] for name in _DESCRIPTIVE for each in sources if each.get(name)}

    attributes = [each.get("attributes", {}) | each.get("options", {}) for each in variants]
    only_first = "handle" in product  # Shopify gives a product's attributes on its first row alone
    common = {
        name: value
        for name, value in (attributes[0] if attributes else {}).items()
        if all(each.get(name, value if only_first else None) == value for each in attributes)
    }
    row["attributes"] = product.get("attributes", {}) | common
    sku = variants[0].get("id") if len(variants) == 1 else product.get("sku")
    if len(variants) < 2 and sku not in (None, row["id"]):
        row["attributes"]["sku"] = sku
    if len(variants) > 1:
        pairs = zip(variants, parts, strict=True)
        row["variants"] = [_variant(each, offer, common, row["currency"]) for each, offer in pairs]
    return filled(row)


def changes_to_come(product: Row) -> list[float]:
    """When its sales will start and end."""
    parts = (product, *product.get("variants", []))
    moments = {part.get(end, 0) for part in parts for end in ("sale_starts", "sale_ends")}
    return sorted(moment for moment in moments if moment > time.time())


def _offer(own: Row, product: Row, now: float) -> Row:
    """A variant that states no price has its product's."""
    pricing = {name: product[name] for name in _PRICING if name in product and "price" not in own}
    pricing |= own
    is_sale_on = pricing.get("sale_starts", 0) <= now < pricing.get("sale_ends", math.inf)
    names = ("price", "sale_price") if is_sale_on else ("price",)
    prices = [pricing[name] for name in names if name in pricing]
    currency = pricing.get("currency", product.get("currency")) if prices else None
    return {"price": min(prices, default=None), "currency": currency} | _stock(own)


def _stock(offer: Row) -> Row:
    """Stock is left out where it is unknown, or no limit to buying."""
    if offer.get("available") is False:
        return {"stock": 0}
    if offer.get("stock") == 0 and offer.get("backorder"):
        return {"backorder": True}
    is_no_limit = offer.get("untracked") or offer.get("available")
    return {"stock": None if offer.get("stock") == 0 and is_no_limit else offer.get("stock")}


def _combined(parts: list[Row], product: Row) -> Row:
    priced = [part for part in parts if part["price"] is not None]
    currencies = {part["currency"] for part in priced} - {None}
    prices = [part["price"] for part in priced] if len(currencies) < 2 else []
    stocks = [part.get("stock") for part in parts]
    if None not in stocks:
        stock = {"stock": sum(filter(None, stocks))}
    elif all(part.get("backorder") or part.get("stock") == 0 for part in parts):
        stock = {"backorder": True}
    else:  # the product may count its variants' stock as one
        stock = _stock(product) if set(stocks) == {None} else {}
    return {
        "price": min(prices, default=None),
        "max_price": max(prices) if len(set(prices)) > 1 else None,
        "currency": currencies.pop() if len(currencies) == 1 else None,
    } | stock


def _variant(variant: Row, offer: Row, common: Row, currency: str | None) -> Row:
    """Without the attributes and the currency that its product shows for all."""
    options, attributes = variant.get("options", {}), variant.get("attributes", {})
    chosen_by = " / ".join(value for name, value in options.items() if name not in common)
    row = {
        "id": variant.get("id") or variant.get("ref"),
        "title": variant.get("title") or chosen_by or variant.get("name"),
        "attributes": {name: v for name, v in attributes.items() if name not in common | options},
    }
    return filled(row | offer | ({"currency": None} if offer["currency"] == currency else {}))


def _shared_name(variants: list[Row]) -> str:
    """A feed has no row for the product itself: "Tee - Red" and "Tee - Blue" are a "Tee"."""
    names = [each["name"].split() for each in variants if "name" in each] or [[]]
    shared = set(names[0]).intersection(*names)
    return " ".join(w for w in names[0] if w in shared).strip(" -–—,/|(:") or " ".join(names[0])
