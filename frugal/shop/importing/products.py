"""Merges a catalogue's rows into the stored products, field by field and variant by variant."""

import time
from collections import Counter, defaultdict
from collections.abc import Container

from frugal.files.cells import same_currency
from frugal.files.importing import Report
from frugal.files.sheets import Record, Sheet, bare
from frugal.shop.importing import product_rows
from frugal.shop.importing.common import identifier
from frugal.shop.importing.product_rows import WORDS, RowReader, has_parent, is_typed
from frugal.shop.rows import Row, filled
from frugal.text import digest_of

ID_FIELDS = ("id", "sku", "handle", "variant_id")
_SALE = ("sale_price", "sale_starts", "sale_ends")
_OFFER = ("price", "currency", *_SALE, "stock", "available", "backorder", "untracked")


class Merger:
    def __init__(self, products: dict[str, Row], sheet: Sheet, reader: RowReader) -> None:
        self._products, self._sheet, self._read = products, sheet, reader
        self._names = ProductNames(products, sheet)
        self._priced: dict[int, str] = {}  # the row that priced each product or variant, by id()
        self._changed: dict[str, list[str]] = {}  # each product's rows

    def merge(self, report: Report) -> list[str]:
        """Gives the keys of the products that the file has changed."""
        # Parents first, so that their variants find them.
        may_have_parents = self._sheet.columns.keys() & {"parent", "type", "variations"}
        for are_parents in (True, False) if may_have_parents else [False]:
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
        variant = _find_variant(variants, named, self._priced) if named else None
        if not named and len(variants) == 1 and not self._names.is_parent(record):
            variant = variants[0]
        is_offer = bool(filled(offer)) or "title" in described
        target = variant or (None if named else product)
        if is_offer and target and self._priced.get(id(target), record.where) != record.where:
            if not (record["location"] and "stock" in offer):
                raise ValueError(f"the same product as {self._priced[id(target)]}")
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
        if is_offer or id(owner) not in self._priced:
            _merge_offer(owner, offer)
        if is_offer:
            self._priced[id(owner)] = record.where
        self._describe(record, product, variant, described, is_first_row)
        owner["attributes"] = filled(owner.get("attributes", {}) | attributes)
        for listed in filter(None, map(product_rows.pairs, record["variations"].split("|"))):
            child = filled({"id": listed.pop("sku", None), "options": listed})
            known = _find_variant(product.get("variants", []), child, ())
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


class ProductNames:
    """Which stored product and variant a row is about. One export may name it by id, the next by
    handle or SKU. A product is stored under its first name, its key. A `ref` is a platform's own
    id for a variant, or for a product that was first known by another name."""

    def __init__(self, products: dict[str, Row], sheet: Sheet) -> None:
        self._products = products
        self._keys: dict[tuple[str, str], set[str]] = defaultdict(set)
        for product in products.values():
            self.learn(product, *product.get("variants", []))
        self._has_ids = bool(sheet.columns.keys() & ID_FIELDS)
        self._parents: set[str] = set()
        self._rows_of: Counter[str] = Counter()
        for record in sheet.records:
            self._rows_of[_written_name(record)] += 1
            if has_parent(record):
                self._parents.add(record["parent"].removeprefix("id:"))

    def learn(self, product: Row, *variants: Row) -> None:
        names = [(kind, product.get(kind)) for kind in ("ref", "handle", "title")]
        names.append(("sku", _own_sku(product)))
        names += [pair for v in variants for pair in (("sku", v.get("id")), ("ref", v.get("ref")))]
        for kind, name in names:
            if name:
                self._keys[kind, name].add(product["id"])

    def is_parent(self, record: Record) -> bool:
        """Whether it is the row of a product whose variants have rows of their own."""
        is_named = bool({record["id"], record["sku"]} & self._parents)
        has_variants = record["type"].startswith(("variable", "configurable"))
        return not has_parent(record) and (is_named or has_variants or bool(record["variations"]))

    def has_siblings(self, record: Record) -> bool:
        return bool(record["id"] or record["handle"]) and self._rows_of[_written_name(record)] > 1

    def key(self, record: Record) -> str:
        if has_parent(record):
            return self._parent_key(record)
        ref, sku, handle, variant_id = (identifier(record[name]) for name in ID_FIELDS)
        if ref:
            known = self._find(ref, "key", "ref") or self._keyed_by(handle) or self._keyed_by(sku)
            return known or (None if record["title"] else self._find(ref, "sku")) or ref
        if handle:
            return self._find(handle, "handle", "key") or handle
        if sku or variant_id:
            known = self._find(variant_id, "ref") or self._find(sku, "sku", "key", "ref")
            return known or sku or variant_id
        if self._has_ids:
            raise ValueError("no id")
        # With no id, a product is known by what it is, so that a new price finds it again.
        parts = [record["brand"], record["title"]]
        if not record["title"] or self._rows_of[_written_name(record)] > 1:
            parts += sorted(
                v for header, v in record.others.items() if product_rows.may_describe(header)
            )
        key = digest_of("\n".join(parts), 10)
        is_title_alone = key not in self._products and len(parts) == 2 and not record["brand"]
        return (self._find(record["title"], "title") if is_title_alone else None) or key

    def variant(self, record: Record, product: Row, attributes: Row) -> Row:
        """What identifies the variant that the row is about. Empty if it is about the product."""
        variants, sku, row_id = product.get("variants", []), record["sku"], record["id"]
        if self.is_parent(record) or (variants and sku and sku == product.get("sku")):
            return {}
        is_child = has_parent(record) or (
            row_id != product["id"] and any(row_id in (v.get("ref"), v.get("id")) for v in variants)
        )
        option_names = next((list(v["options"]) for v in variants if v.get("options")), [])
        named = filled(
            {
                "ref": identifier(record["variant_id"] or (row_id if is_child else "")),
                "title": str(record["variant_title"]).replace("Default Title", ""),
                "options": product_rows.options_of(record, option_names),
            }
        )
        # A WooCommerce variation is chosen by all its attributes.
        is_variation = is_child and is_typed(record)
        chosen_by = filled(attributes) if is_variation else _options_in(attributes)
        spelt = {bare(name): name for name in option_names}
        chosen_by = {spelt.get(bare(name), name): value for name, value in chosen_by.items()}
        if record["handle"] and any(map(product_rows.numbered, record.others)):
            chosen_by = {}  # Shopify has said which are its options
        is_one_of_several = is_child or self.has_siblings(record) or len(variants) > 1
        # A product's one SKU may be renamed. With other options too, it is a second variant.
        is_second = (
            sku
            and _own_sku(product) not in (None, sku)
            and (chosen_by.items() - product.get("attributes", {}).items())
        )
        if not (named or is_one_of_several or is_second or (variants and sku)):
            return {}
        return filled({"id": identifier(sku), "options": chosen_by} | named)

    def _parent_key(self, record: Record) -> str:
        parent = identifier(record["parent"].removeprefix("id:"))
        if not is_typed(record):  # a feed's group has no row of its own
            return self._find(parent, "key", "ref", "sku") or parent
        kinds = ("key", "ref") if record["parent"].startswith("id:") else ("sku", "key", "ref")
        if key := self._find(parent, *kinds):
            return key
        raise ValueError(f"its parent {record['parent']} is neither in the file nor stored")

    def _keyed_by(self, name: str) -> str | None:
        """A product that earlier files knew only by this handle or SKU."""
        product = self._products.get(name, {})
        is_its_name = name in (product.get("handle"), product.get("sku"))
        return name if is_its_name and "ref" not in product else None

    def _find(self, name: str, *kinds: str) -> str | None:
        """The key of the product that has this name, as the first of these kinds that any has."""
        for kind in kinds:
            if kind == "key" and name in self._products:
                return name
            keys = [key for key in self._keys.get((kind, name), ()) if key in self._products]
            if len(keys) > 1:
                raise ValueError(f"several products have the {kind} {name}; give its id")
            if keys:
                return keys[0]
        return None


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
    elif not variants and (sku := _own_sku(product)):  # the product was its only variant
        attributes = product.get("attributes", {})
        first = {name: product.pop(name) for name in _OFFER if name in product}
        first["options"] = {name: attributes.pop(name) for name in _options_in(attributes)}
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


def _options_in(attributes: Row) -> Row:
    return {name: v for name, v in attributes.items() if v and bare(name) in WORDS["options"]}


def _own_sku(product: Row) -> str | None:
    sku: str | None = product.get("sku") or product.get("attributes", {}).get("sku")
    return sku


def _find_variant(variants: list[Row], stated: Row, taken: Container[int]) -> Row | None:
    """By its id or SKU, or else by its options. `taken` has the id() of each that the file named
    already, as some shops give all their variants one SKU."""
    names = {stated.get("id"), stated.get("ref")} - {None}
    label = _label(stated)
    possible = [v for v in variants if not _differ(v, stated, "ref")]
    named = [v for v in possible if names & {v.get("id"), v.get("ref")}]
    if len(named) > 1 and not label:
        raise ValueError(f"several variants have the SKU {stated['id']}; give its options")
    for variant in sorted(named, key=lambda v: _label(v) != label):
        if id(variant) not in taken or label in ([], _label(variant)):
            return variant
    free = (v for v in possible if id(v) not in taken or not _differ(v, stated, "id"))
    return next((v for v in free if label and _label(v) == label), None)


def _written_name(record: Record) -> str:
    return record["id"] or record["handle"] or f"{record['brand']}\n{record['title']}"


def _differ(one: Row, other: Row, name: str) -> bool:
    return name in one and name in other and one[name] != other[name]


def _label(variant: Row) -> list[str]:
    text = " / ".join(variant.get("options", {}).values()) or variant.get("title", "")
    return sorted(filter(None, text.casefold().split(" / ")))
