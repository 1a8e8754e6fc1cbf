"""Merges a catalogue's rows into the stored products, field by field and variant by variant."""

import time

from frugal.files.cells import same_currency
from frugal.files.importing import Report
from frugal.files.sheets import Record, Sheet, bare
from frugal.shop.importing.common import identifier
from frugal.shop.importing.product_names import ProductNames, find_variant, options_in, own_sku
from frugal.shop.importing.product_rows import WORDS, RowReader, has_parent, pairs
from frugal.shop.rows import Row, filled

_SALE = ("sale_price", "sale_starts", "sale_ends")
_OFFER = ("price", "currency", *_SALE, "stock", "available", "backorder", "untracked")


class Merger:
    def __init__(self, products: dict[str, Row], sheet: Sheet, reader: RowReader) -> None:
        self._products, self._sheet, self._read = products, sheet, reader
        self._names = ProductNames(products, sheet)
        self._where: dict[int, str] = {}  # by id(), each product or variant that a row has priced
        self._changed: dict[str, list[str]] = {}  # each product's rows

    def merge(self, report: Report) -> list[str]:
        """Gives the keys of the products that the file has changed."""
        # Parents first, so that their variants find them.
        for are_parents in (True, False):
            for record in self._sheet.records:
                if self._names.is_parent(record) == are_parents:
                    with report.attempt(record):
                        self._add(record)
        for key, rows in list(self._changed.items()):
            parts = [product := self._products.get(key, {}), *product.get("variants", [])]
            if not ("title" in product or any("name" in part for part in parts)):
                del self._changed[key]
                for where in rows if self._products.pop(key, None) else ():
                    report.skip(where, "no title, and no stored product has its id")
        return list(self._changed)

    def _add(self, record: Record) -> None:
        # All that can refuse the row comes before anything is changed.
        record.check()
        key = self._names.key(record)
        product = self._products.get(key, {"id": key})
        described, attributes = self._read.description(record), self._read.attributes(record)
        offer = self._read.prices(record) | self._read.stock(record)
        if bare(record["title"]) in WORDS["total"]:
            raise ValueError("a row of totals")
        named = self._names.variant(record, product, attributes)
        variants = product.get("variants", [])
        variant = find_variant(variants, named, self._where) if named else None
        if not named and len(variants) == 1 and not self._names.is_parent(record):
            variant = variants[0]
        is_offer = bool(filled(offer)) or "title" in described
        target = variant or (None if named else product)
        if is_offer and target and self._where.get(id(target), record.where) != record.where:
            if not (record["location"] and "stock" in offer):
                raise ValueError(f"the same product as {self._where[id(target)]}")
            offer |= _added_stock(target, offer)
        if target is product and not self._names.is_parent(record):
            _refuse_if_ambiguous(offer, variants)

        self._products[key] = product
        is_first_row = key not in self._changed
        self._changed.setdefault(key, []).append(record.where)
        if named:
            variant = variant or _add_variant(self._products, product, named, has_parent(record))
            variant |= named | {"options": variant.get("options", {}) | named.get("options", {})}
        owner = variant or product
        # A further row may only add a picture, and its empty cells must not end a sale.
        if is_offer or id(owner) not in self._where:
            _merge_offer(owner, offer)
        if is_offer:
            self._where[id(owner)] = record.where
        self._describe(record, product, variant, described, is_first_row)
        owner["attributes"] = filled(owner.get("attributes", {}) | attributes)
        for listed in filter(None, map(pairs, record["variations"].split("|"))):
            child = filled({"id": listed.pop("sku", None), "options": listed})
            known = find_variant(product.get("variants", []), child, ())
            (known or _add_variant(self._products, product, child, is_child=True)).update(child)
            self._names.learn(product, child)
        if "title" not in product and "title" not in self._sheet.columns and not named:
            product |= filled({"title": _made_up_title(product)})
        self._names.learn(product, *filter(None, [variant]))

    def _describe(
        self, record: Record, product: Row, variant: Row | None, described: Row, is_first_row: bool
    ) -> None:
        """A row that names only a variant describes that variant. Any other, the product."""
        hidden_by = self._read.hidden_by(record)
        is_named_alone = not record["handle"] and (
            not record["id"] or record["id"] in map((variant or {}).get, ("ref", "id"))
        )
        is_one_of_several = len(product.get("variants", [])) > 1 or "name" in (variant or {})
        if variant and (has_parent(record) or (is_named_alone and is_one_of_several)):
            variant |= {"name" if name == "title" else name: v for name, v in described.items()}
            _merge_hiding(variant, hidden_by | {"visibility": False})  # it is seen in its product
            return
        # Later rows of a product only fill its gaps, as with further pictures.
        product |= described if is_first_row else described | product
        names = {"handle": record["handle"], "sku": "" if variant else record["sku"]}
        names["ref"] = "" if identifier(record["id"]) == product["id"] else record["id"]
        product |= filled({kind: identifier(name) for kind, name in names.items()})
        # Where each variant's row has a status, it is that variant's.
        is_variants_own = variant and not record["handle"] and self._names.has_siblings(record)
        _merge_hiding(variant if variant and is_variants_own else product, hidden_by)


def _merge_offer(stored: Row, stated: Row) -> None:
    outdated: list[str] = []
    try:
        currency = same_currency(stored.get("currency"), stated.get("currency"))
    except ValueError:  # another currency counts only beside a price, and outdates the old ones
        has_price = stated.get("price") is not None or stated.get("sale_price") is not None
        currency = stated["currency"] if has_price else stored["currency"]
        outdated += ["price", *_SALE] if has_price else []
    is_new_sale = stated.get("sale_price") not in (None, stored.get("sale_price"))
    if is_new_sale and stored.get("sale_ends", float("inf")) < time.time():
        outdated += _SALE
    if stated.get("stock") not in (None, stored.get("stock")):
        outdated.append("available")  # it was said of the old count
    for name, value in (dict.fromkeys(outdated) | stated | {"currency": currency}).items():
        if value is None:
            stored.pop(name, None)
        else:
            stored[name] = value


def _added_stock(stored: Row, stated: Row) -> Row:
    """The stock of one more location, added to that of the file's earlier rows."""
    in_stock = [each for each in (stored, stated) if each.get("available") is not False]
    return {"stock": sum(each.get("stock", 0) for each in in_stock), "available": None}


def _refuse_if_ambiguous(offer: Row, variants: list[Row]) -> None:
    for name, of_variant in (("price", "price"), ("sale_price", "price"), ("stock", "stock")):
        if offer.get(name) is not None and any(of_variant in each for each in variants):
            raise ValueError(f"each of its variants has its own {of_variant}; name one by its SKU")


def _merge_hiding(stored: Row, hidden_by: dict[str, bool]) -> None:
    """`unpublished` lists the columns that hide it, so that one column cannot undo another."""
    earlier = stored.get("unpublished", [])
    if hidden_by:
        kept = earlier if isinstance(earlier, list) else []  # format 1 did not say which
        hiding = dict.fromkeys(kept, True) | hidden_by
        stored["unpublished"] = [name for name, hides in hiding.items() if hides]


def _add_variant(products: dict[str, Row], product: Row, named: Row, is_child: bool) -> Row:
    """A new variant, which takes over what was stored of it before it was known to be one."""
    variants = product.setdefault("variants", [])
    variant: Row = {}
    if is_child:  # it may have been stored as a product of its own
        key = named.get("ref") or named.get("id", "")
        if key != product["id"] and key in products and "variants" not in products[key]:
            variant = products.pop(key)
            names = {"ref": variant.pop("id"), "id": variant.pop("sku", None)}
            variant |= filled(names | {"name": variant.pop("title", None)})
            _merge_hiding(variant, {"visibility": False})
    elif not variants and (sku := own_sku(product)):  # the product was its only variant
        attributes = product.get("attributes", {})
        first = {name: product.pop(name) for name in _OFFER if name in product}
        first["options"] = {name: attributes.pop(name) for name in options_in(attributes)}
        for place in (product, attributes):
            place.pop("sku", None)
        if sku == named.get("id"):
            variant = first
        else:
            variants.append(first | {"id": sku})
    variants.append(variant)
    return variant


def _made_up_title(product: Row) -> str:
    """For a price list that has only a brand and specifications."""
    specifications = [v for v in product.get("attributes", {}).values() if len(v) <= 40][:5]
    parts = [product.get("brand"), *specifications, product.get("category")]
    return " ".join(dict.fromkeys(filter(None, parts))) if "brand" in product else ""
