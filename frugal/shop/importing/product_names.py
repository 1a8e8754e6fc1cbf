"""Which stored product, and which of its variants, a row is about. One export may name it by id,
the next by handle or SKU."""

from collections import Counter, defaultdict
from collections.abc import Container
from hashlib import sha256

from frugal.files.sheets import Record, Sheet, bare
from frugal.shop.importing.common import identifier
from frugal.shop.importing.privacy import may_describe
from frugal.shop.importing.product_rows import WORDS, has_parent, is_typed, numbered, options_of
from frugal.shop.rows import Row, filled

ID_FIELDS = ("id", "sku", "handle", "variant_id")


class ProductNames:
    """A product is stored under its first name, its key. A `ref` is a platform's own id for a
    variant, or for a product that was first known by another name."""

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
        names.append(("sku", own_sku(product)))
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
            parts += sorted(v for header, v in record.others.items() if may_describe(header))
        key = sha256("\n".join(parts).encode()).hexdigest()[:10]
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
                "options": options_of(record, option_names),
            }
        )
        # A WooCommerce variation is chosen by all its attributes.
        is_variation = is_child and is_typed(record)
        chosen_by = filled(attributes) if is_variation else options_in(attributes)
        spelt = {bare(name): name for name in option_names}
        chosen_by = {spelt.get(bare(name), name): value for name, value in chosen_by.items()}
        if record["handle"] and any(map(numbered, record.others)):
            chosen_by = {}  # Shopify has said which are its options
        is_one_of_several = is_child or self.has_siblings(record) or len(variants) > 1
        # A product's one SKU may be renamed. With other options too, it is a second variant.
        is_second = (
            sku
            and own_sku(product) not in (None, sku)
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


def options_in(attributes: Row) -> Row:
    return {name: v for name, v in attributes.items() if v and bare(name) in WORDS["options"]}


def own_sku(product: Row) -> str | None:
    sku: str | None = product.get("sku") or product.get("attributes", {}).get("sku")
    return sku


def find_variant(variants: list[Row], stated: Row, is_taken: Container[int]) -> Row | None:
    """By its id or SKU, or else by its options. `is_taken` has those that the file has named
    already, as some shops give all their variants one SKU."""
    names = {stated.get("id"), stated.get("ref")} - {None}
    label = _label(stated)
    possible = [v for v in variants if not _differ(v, stated, "ref")]
    named = [v for v in possible if names & {v.get("id"), v.get("ref")}]
    if len(named) > 1 and not label:
        raise ValueError(f"several variants have the SKU {stated['id']}; give its options")
    for variant in sorted(named, key=lambda v: _label(v) != label):
        if id(variant) not in is_taken or label in ([], _label(variant)):
            return variant
    free = (v for v in possible if id(v) not in is_taken or not _differ(v, stated, "id"))
    return next((v for v in free if label and _label(v) == label), None)


def _written_name(record: Record) -> str:
    return record["id"] or record["handle"] or f"{record['brand']}\n{record['title']}"


def _differ(one: Row, other: Row, name: str) -> bool:
    return name in one and name in other and one[name] != other[name]


def _label(variant: Row) -> list[str]:
    text = " / ".join(variant.get("options", {}).values()) or variant.get("title", "")
    return sorted(filter(None, text.casefold().split(" / ")))
