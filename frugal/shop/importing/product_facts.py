"""How what a row states changes a stored product or variant."""

import time

from frugal.files.currencies import same_currency
from frugal.shop.importing.product_names import option_attributes, own_sku
from frugal.shop.rows import Row, filled

_SALE = ("sale_price", "sale_starts", "sale_ends")
_OFFER = ("price", "currency", *_SALE, "stock", "available", "backorder", "untracked")


def merge_offer(stored: Row, stated: Row) -> None:
    outdated: list[str] = []
    try:
        stated = stated | {
            "currency": same_currency(stored.get("currency"), stated.get("currency"))
        }
    except ValueError:
        if stated.get("price") is None and stated.get("sale_price") is None:
            stated = stated | {"currency": stored["currency"]}  # the row's is of no price
        else:
            outdated += ["price", *_SALE]  # they are amounts of another currency
    is_new_sale = stated.get("sale_price") not in (None, stored.get("sale_price"))
    if is_new_sale and stored.get("sale_ends", float("inf")) < time.time():
        outdated += _SALE
    if stated.get("stock") not in (None, stored.get("stock")):
        outdated.append("available")  # it was said of the old count
    for name, value in (dict.fromkeys(outdated) | stated).items():
        if value is None:
            stored.pop(name, None)
        else:
            stored[name] = value


def added_stock(stored: Row, stated: Row) -> Row:
    """The stock of one more location, added to that of the file's earlier rows."""
    counts = (
        0 if each.get("available") is False else each.get("stock", 0) for each in (stored, stated)
    )
    return {"stock": sum(counts), "available": None}


def refuse_if_ambiguous(offer: Row, variants: list[Row]) -> None:
    for name, of_variant in (("price", "price"), ("sale_price", "price"), ("stock", "stock")):
        if offer.get(name) is not None and any(of_variant in each for each in variants):
            raise ValueError(f"each of its variants has its own {of_variant}; name one by its SKU")


def merge_hiding(stored: Row, hidden_by: dict[str, bool]) -> None:
    """`unpublished` lists the columns that hide it, so that one column cannot undo another."""
    earlier = stored.get("unpublished", [])
    if hidden_by:
        kept = earlier if isinstance(earlier, list) else []  # format 1 did not say which
        hiding = dict.fromkeys(kept, True) | hidden_by
        stored["unpublished"] = [name for name, hides in hiding.items() if hides]


def add_variant(products: dict[str, Row], product: Row, named: Row, is_child: bool) -> Row:
    """A new variant, which takes over what was stored of it before it was known to be one."""
    variants = product.setdefault("variants", [])
    variant: Row = {}
    if is_child:  # it may have been stored as a product of its own
        key = named.get("ref") or named.get("id", "")
        if key != product["id"] and key in products and "variants" not in products[key]:
            variant = products.pop(key)
            names = {"ref": variant.pop("id"), "id": variant.pop("sku", None)}
            variant |= filled(names | {"name": variant.pop("title", None)})
            merge_hiding(variant, {"visibility": False})
    elif not variants and (sku := own_sku(product)):  # the product was its only variant
        attributes = product.get("attributes", {})
        first = {name: product.pop(name) for name in _OFFER if name in product}
        first["options"] = {name: attributes.pop(name) for name in option_attributes(attributes)}
        for place in (product, attributes):
            place.pop("sku", None)
        if sku == named.get("id"):
            variant = first
        else:
            variants.append(first | {"id": sku})
    variants.append(variant)
    return variant


def made_up_title(product: Row) -> str:
    """For a price list that has only a brand and specifications."""
    specifications = [v for v in product.get("attributes", {}).values() if len(v) <= 40][:5]
    parts = [product.get("brand"), *specifications, product.get("category")]
    return " ".join(dict.fromkeys(filter(None, parts))) if "brand" in product else ""
