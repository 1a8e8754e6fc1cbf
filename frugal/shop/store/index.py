"""What the search index holds of each product."""

import time
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import orjson
import tantivy

from frugal.shop.rows import FOR_CARDS, Row, filled
from frugal.shop.store import offers, terms
from frugal.storage.search_index import IndexFormat
from frugal.text import CHARACTER, words

_NOT_IN_RESULTS = ("description", "attributes", "variants", *FOR_CARDS)
DESCRIPTION_CHARS = 2000  # the rest of a description is not searched


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    for name in ("title", "text", "parts", "kind", "category"):
        builder.add_text_field(name, tokenizer_name="stems", index_option="freq")
    builder.add_text_field("accessory", tokenizer_name="whitespace", index_option="basic")
    builder.add_text_field("id", tokenizer_name="raw", index_option="basic")
    builder.add_float_field("price", fast=True)
    builder.add_float_field("from", indexed=True)
    builder.add_float_field("until", indexed=True)
    builder.add_boolean_field("sold_out", indexed=True)
    builder.add_bytes_field("row", stored=True)
    return builder.build()


SCHEMA = _schema()
_SOURCES = __file__, terms.__file__, offers.__file__, Path(__file__).with_name("words.toml")
FORMAT = IndexFormat(SCHEMA, *_SOURCES, stems=terms.STEMMER)


def documents(products: Iterable[Row]) -> Iterator[tantivy.Document]:
    """A published product has one for each stretch of time in which its prices hold, so a sale
    needs no new index."""
    for product in products:
        for start, end in pairwise([None, *offers.changes_to_come(product), None]):
            if row := offers.shown(product, start or time.time()):
                document = _document(row)
                for name, moment in filled({"from": start, "until": end}).items():
                    document.add_float(name, moment)
                yield document


def _document(product: Row) -> tantivy.Document:
    title, brand = terms.clean(product["title"]), terms.clean(product.get("brand", ""))
    category = terms.clean(product.get("category", ""))
    itself = terms.itself(title)
    named = itself.replace(brand, " ", 1) if brand else itself
    leaf = category.rpartition(">")[2]
    kind = " ".join({t for end in terms.phrases(f"{named},{leaf}") for t in terms.ending(end)})
    details = [f"{name} {value}" for name, value in product.get("attributes", {}).items()]
    variants = product.get("variants", [])
    for each in variants:
        details.append(f"{each.get('id', '')} {each.get('title', '')}")
        details += each.get("attributes", {}).values()
    label = " , ".join([title, brand, category, terms.clean(" , ".join(details))])
    description = terms.clean(product.get("description", "")[:DESCRIPTION_CHARS])

    document = tantivy.Document()
    for each in (product, *variants):
        if "id" in each:
            document.add_text("id", terms.clean(each["id"]))
        if "price" in each:
            document.add_float("price", each["price"])
    document.add_text("title", " ".join(words(f"{itself} {brand}")))
    document.add_text("text", " ".join(words(f"{label} {description}")))
    unsaid = "" if description in label else CHARACTER.sub(" ", description)
    document.add_text("parts", terms.parts(f"{label} {unsaid}"))
    document.add_text("kind", f"{kind} {terms.name(leaf)}" if leaf else kind)
    document.add_text("category", terms.parts(category) or "none")
    document.add_text("accessory", " ".join(terms.accessories(f"{named} {leaf}")) or "none")
    document.add_boolean("sold_out", product.get("stock") == 0)
    row = {name: value for name, value in product.items() if name not in _NOT_IN_RESULTS}
    document.add_bytes("row", orjson.dumps(row))
    return document
