"""A stored product as a shopper sees it at one moment.

A product and each of its variants store what exports have stated: a regular `price`, a
`sale_price` from `sale_starts` until `sale_ends` (Unix times), `stock`, and whether it is
`available`, on `backorder` or `untracked`. Prices and stock are worked out when someone asks.
"""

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
    for name in _DESCRIPTIVE:
        row[name] = next((each[name] for each in (product, *variants) if each.get(name)), None)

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
        row["variants"] = [
            filled(_named(variant, common) | part | _own_currency(part, row))
            for variant, part in zip(variants, parts, strict=True)
        ]
    return filled(row)


def changes(product: Row) -> list[float]:
    """When its sales start and end."""
    ends = ("sale_starts", "sale_ends")
    parts = (product, *product.get("variants", []))
    return sorted({part[end] for part in parts for end in ends if end in part})


def _offer(own: Row, product: Row, now: float) -> Row:
    """A variant that states no price has its product's."""
    pricing = {name: product[name] for name in _PRICING if name in product and "price" not in own}
    pricing |= own
    prices = [pricing["price"]] if "price" in pricing else []
    if "sale_price" in pricing and pricing.get("sale_starts", 0) <= now < pricing.get(
        "sale_ends", float("inf")
    ):
        prices.append(pricing["sale_price"])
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


def _named(variant: Row, common: Row) -> Row:
    options = [value for name, value in variant.get("options", {}).items() if name not in common]
    own = {
        k: v
        for k, v in variant.get("attributes", {}).items()
        if k not in common and k not in variant.get("options", {})
    }
    title = variant.get("title") or " / ".join(options) or variant.get("name")
    return {"id": variant.get("id") or variant.get("ref"), "title": title, "attributes": own}


def _own_currency(part: Row, row: Row) -> Row:
    return {"currency": None} if part["currency"] == row["currency"] else {}


def _shared_name(variants: list[Row]) -> str:
    """A feed has no row for the product itself: "Tee - Red" and "Tee - Blue" are a "Tee"."""
    names = [each["name"].split() for each in variants if "name" in each] or [[]]
    shared = set(names[0]).intersection(*names)
    return " ".join(w for w in names[0] if w in shared).strip(" -–—,/|(:") or " ".join(names[0])
