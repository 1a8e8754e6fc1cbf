"""Merges a catalogue's rows into the stored products, field by field and variant by variant."""

from frugal.files.importing import Report
from frugal.files.sheets import Record, Sheet, bare
from frugal.shop.importing.common import identifier
from frugal.shop.importing.product_facts import (
    add_variant,
    added_stock,
    made_up_title,
    merge_hiding,
    merge_offer,
    refuse_if_ambiguous,
)
from frugal.shop.importing.product_names import ProductNames, find_variant
from frugal.shop.importing.product_rows import (
    WORDS,
    RowReader,
    has_parent,
    pairs,
)
from frugal.shop.rows import Row, filled


class Merger:
    def __init__(self, products: dict[str, Row], sheet: Sheet, reader: RowReader) -> None:
        self._products, self._sheet, self._read = products, sheet, reader
        self._names = ProductNames(products, sheet)
        self._where: dict[int, str] = {}  # by id(), each product or variant that a row has priced
        self.changed: dict[str, list[str]] = {}  # each product's rows

    def merge(self, report: Report) -> None:
        # Parents first, so that their variants find them.
        for are_parents in (True, False):
            for record in self._sheet.records:
                if self._names.is_parent(record) == are_parents:
                    with report.attempt(record):
                        self._add(record)
        for key, rows in list(self.changed.items()):
            parts = [product := self._products.get(key, {}), *product.get("variants", [])]
            if not ("title" in product or any("name" in part for part in parts)):
                del self.changed[key]
                for where in rows if self._products.pop(key, None) else ():
                    report.skip(where, "no title, and no stored product has its id")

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
            offer |= added_stock(target, offer)
        if target is product and not self._names.is_parent(record):
            refuse_if_ambiguous(offer, variants)

        self._products[key] = product
        is_first_row = key not in self.changed
        self.changed.setdefault(key, []).append(record.where)
        if named:
            variant = variant or add_variant(self._products, product, named, has_parent(record))
            variant |= named | {"options": variant.get("options", {}) | named.get("options", {})}
        owner = variant or product
        # A further row may only add a picture, and its empty cells must not end a sale.
        if is_offer or id(owner) not in self._where:
            merge_offer(owner, offer)
        if is_offer:
            self._where[id(owner)] = record.where
        self._describe(record, product, variant, described, is_first_row)
        owner["attributes"] = filled(owner.get("attributes", {}) | attributes)
        for listed in filter(None, map(pairs, record["variations"].split("|"))):
            child = filled({"id": listed.pop("sku", None), "options": listed})
            known = find_variant(product.get("variants", []), child, ())
            (known or add_variant(self._products, product, child, is_child=True)).update(child)
            self._names.learn(product, child)
        if "title" not in product and "title" not in self._sheet.columns and not named:
            product |= filled({"title": made_up_title(product)})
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
            merge_hiding(variant, hidden_by | {"visibility": False})  # it is seen in its product
            return
        # Later rows of a product only fill its gaps, as with further pictures.
        product |= described if is_first_row else described | product
        names = {"handle": record["handle"], "sku": "" if variant else record["sku"]}
        names["ref"] = "" if identifier(record["id"]) == product["id"] else record["id"]
        product |= filled({kind: identifier(name) for kind, name in names.items()})
        # Where each variant's row has a status, it is that variant's.
        is_variants_own = variant and not record["handle"] and self._names.has_siblings(record)
        merge_hiding(variant if variant and is_variants_own else product, hidden_by)
