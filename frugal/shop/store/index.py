"""The search index, on Tantivy. An import builds it and stores it in the database; each process
searches a private copy, so search is the same on SQLite and PostgreSQL."""

import time
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
import tantivy

from frugal.shop.rows import Row
from frugal.shop.store import offers, terms

COMPACT = (
    "id",
    "title",
    "price",
    "max_price",
    "currency",
    "stock",
    "backorder",
    "brand",
    "category",
)
DESCRIPTION_CHARS = 2000  # the rest of a description is not searched
PIECE_BYTES = 2**21
# An index made by other code or other word lists is not used, but built again from the products.
_RECIPE = (
    tantivy.tantivy.__version__,
    terms.WORDS,
    *(Path(f).read_bytes() for f in (__file__, terms.__file__, offers.__file__)),
)
FORMAT = sha256(repr(_RECIPE).encode()).hexdigest()[:12]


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


def pack(
    products: list[Row], progress: Callable[[str], None] = lambda _: None
) -> Iterator[tuple[str, bytes]]:
    """Index the stored products that are published, and give the index's files in named pieces."""
    with TemporaryDirectory() as folder:
        index = tantivy.Index(SCHEMA, folder)
        index.register_tokenizer("stems", terms.STEMMER)
        with index.writer(num_threads=1) as writer:  # one thread keeps ties in a fixed order
            for done, product in enumerate(products, 1):
                for document in _documents(product):
                    writer.add_document(document)
                if done % 20_000 == 0:
                    progress(f"Indexed {done:,} of {len(products):,}")
        for path in Path(folder).glob("[!.]*"):
            with path.open("rb") as file:
                while piece := file.read(PIECE_BYTES):
                    yield f"{FORMAT}/{path.name}/{file.tell():012}", piece


def unpack(pieces: Iterable[tuple[str, bytes]]) -> tantivy.Searcher | None:
    """None if there is no usable index. Its files are mapped, so they outlive the folder."""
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


def _documents(product: Row) -> Iterator[tantivy.Document]:
    """One for each stretch of time in which its prices hold, so a sale needs no new index."""
    now = time.time()
    to_come = [moment for moment in offers.changes(product) if moment > now]
    for start, end in pairwise([None, *to_come, None]):
        if row := offers.shown(product, start or now):
            document = _document(row)
            for name, moment in (("from", start), ("until", end)):
                if moment:
                    document.add_float(name, moment)
            yield document


def _document(product: Row) -> tantivy.Document:
    title, brand, category = (
        terms.clean(product.get(name, "")) for name in ("title", "brand", "category")
    )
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
    document.add_text("title", " ".join(terms.words(f"{itself} {brand}")))
    document.add_text("text", " ".join(terms.words(f"{label} {description}")))
    unsaid = "" if description in label else terms.CHINESE.sub(" ", description)
    document.add_text("parts", terms.parts(f"{label} {unsaid}"))
    document.add_text("kind", f"{kind} {terms.name(leaf)}" if leaf else kind)
    document.add_text("category", terms.parts(category) or "none")
    document.add_text("accessory", " ".join(terms.accessories(f"{named} {leaf}")) or "none")
    document.add_boolean("sold_out", product.get("stock") == 0)
    document.add_bytes("row", orjson.dumps({k: product[k] for k in COMPACT if k in product}))
    return document
