"""The search index, on Tantivy. An import builds it and stores it in the database; each process
searches a private copy, so search is the same on SQLite and PostgreSQL."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
import tantivy

from app.domains.shop.store.tables import Row
from app.domains.shop.store.terms import terms

COMPACT = ("id", "title", "price", "stock", "brand", "category")
PIECE_BYTES = 2**21
FORMAT = "0"


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    for name in ("title", "category", "text"):
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="freq")
    builder.add_float_field("price", fast=True)
    builder.add_boolean_field("sold_out", indexed=True)
    builder.add_bytes_field("row", stored=True)
    return builder.build()


SCHEMA = _schema()


def pack(
    products: list[Row], progress: Callable[[str], None] = lambda _: None
) -> Iterator[tuple[str, bytes]]:
    with TemporaryDirectory() as folder:
        writer = tantivy.Index(SCHEMA, folder).writer(num_threads=1)
        for product in products:
            if not product.get("unpublished"):
                writer.add_document(_document(product))
        writer.commit()
        writer.wait_merging_threads()
        for path in Path(folder).glob("[!.]*"):
            with path.open("rb") as file:
                while piece := file.read(PIECE_BYTES):
                    yield f"{FORMAT}/{path.name}/{file.tell():012}", piece


def unpack(pieces: Iterable[tuple[str, bytes]]) -> tantivy.Searcher | None:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, piece in pieces:
            made_by, file_name, _ = name.split("/")
            if made_by != FORMAT:
                return None
            with Path(folder, file_name).open("ab") as file:
                file.write(piece)
        if not tantivy.Index.exists(folder):
            return None
        index = tantivy.Index.open(folder)
        index.config_reader("manual")
        return index.searcher()


def _document(product: Row) -> tantivy.Document:
    document = tantivy.Document()
    document.add_text("title", " ".join(terms(product["title"])))
    document.add_text("category", " ".join(terms(product.get("category", ""))))
    document.add_text("text", " ".join(terms(str(list(product.values())))))
    if "price" in product:
        document.add_float("price", product["price"])
    document.add_boolean("sold_out", product.get("stock") == 0)
    document.add_bytes("row", orjson.dumps({k: product[k] for k in COMPACT if k in product}))
    return document
