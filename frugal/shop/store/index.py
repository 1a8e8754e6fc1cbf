"""What the search index holds of each product, and the terms that products and queries share.

The index holds atoms (see `frugal.text`) and each pair of neighbours joined. That one idea gives
Chinese words without a dictionary, makes "WH-100", "wh 100" and "WH100" alike, and finds
"tooth brush" by "toothbrush".
"""

import re
import time
import tomllib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import orjson
from tantivy import Document, Filter, Schema, SchemaBuilder, TextAnalyzerBuilder, Tokenizer

from frugal.shop.rows import FOR_CARDS, Row, filled
from frugal.shop.store import offers
from frugal.storage.search_index import IndexFormat
from frugal.text import CHARACTER, atoms, normalise, words

DESCRIPTION_CHARS = 2000  # the rest of a description is not searched
_NOT_IN_RESULTS = ("description", "attributes", "variants", *FOR_CARDS)
_WORDS_FILE = Path(__file__).with_name("words.toml")
WORDS = tomllib.loads(_WORDS_FILE.read_text("utf-8"))
STEMMER = (
    TextAnalyzerBuilder(Tokenizer.whitespace())
    .filter(Filter.ascii_fold())
    .filter(Filter.stemmer("english"))
    .build()
)


def any_of(listed: Iterable[str], ending: str = "") -> str:
    """A pattern for whole English words, and for Chinese ones wherever they stand."""
    longest_first = sorted(listed, key=len, reverse=True)
    english = "|".join(re.escape(word) for word in longest_first if word.isascii())
    chinese = "|".join(re.escape(word) for word in longest_first if not word.isascii())
    either = rf"(?<![a-z])(?:{english or '(?!)'}){ending}(?![a-z])|{chinese or '(?!)'}"
    initials = re.escape("".join(sorted({word[0] for word in longest_first})))
    return f"(?=[{initials}])(?:{either})"  # most places fail at once


ASIDE = re.compile(any_of(WORDS["asides"].split()))
COLOUR = re.compile(any_of(WORDS["colours"].split()))
_UNIT = re.compile(rf"(\d) ?({any_of(WORDS['units'])})(?!级)")
_PHRASE_END = re.compile(
    rf"[^\w .'/-]| [/-] |(?<![a-z])[a-z]*\d[a-z\d.]*|(?<=[\u3400-\u9fff]) |{COLOUR.pattern}"
)
_ACCESSORIES = {
    form: word
    for word in WORDS["accessories"].split()
    for form in (word, f"{word}s", f"{word[:-1]}ies")
}
_CHINESE_ACCESSORY = re.compile(any_of(w for w in WORDS["accessories"].split() if not w.isascii()))


@lru_cache(4096)  # brands and categories repeat
def clean(text: str) -> str:
    # NFKC would spell the trade mark sign as letters of the word before it.
    text = normalise(text.replace("™", " ")).replace("’", "'").replace("'s ", "s ")
    return text if text.isascii() else _UNIT.sub(lambda m: m[1] + WORDS["units"][m[2]] + " ", text)


def pairs(some: list[str]) -> list[str]:
    return [f"{a}-{b}" if a[-1] <= "9" and b[0] <= "9" else a + b for a, b in pairwise(some)]


def atoms_and_pairs(cleaned: str) -> str:
    some = atoms(cleaned)
    return " ".join({*some, *pairs(some)})


def itself(cleaned: str) -> str:
    """Without what the thing fits or comes with, unless the text opens with that."""
    return ASIDE.split(cleaned, maxsplit=1)[0].strip() or cleaned


def stems(terms: Iterable[str]) -> list[str]:
    return STEMMER.analyze(" ".join(terms))


def phrases(cleaned: str) -> list[list[str]]:
    """In both languages a phrase ends with the thing that it names: a "desk lamp" is a lamp."""
    return [some for phrase in _PHRASE_END.split(cleaned) if (some := atoms(phrase))]


def whole_name(cleaned: str) -> str:
    """One term for a whole name, which no word can be taken for."""
    return "=" + "".join(atoms(cleaned))


def accessories(cleaned: str) -> list[str]:
    english = [_ACCESSORIES[word] for word in words(cleaned) if word in _ACCESSORIES]
    return english if cleaned.isascii() else english + _CHINESE_ACCESSORY.findall(cleaned)


def ending(phrase: list[str]) -> list[str]:
    """The terms for a phrase's last word. One Chinese character out of several is not a word."""
    pair = pairs(phrase[-2:])
    return pair if pair and CHARACTER.match(phrase[-1]) else [phrase[-1], *pair]


def _schema() -> Schema:
    builder = SchemaBuilder()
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
FORMAT = IndexFormat(SCHEMA, __file__, offers.__file__, _WORDS_FILE, stems=STEMMER)


def documents(products: Iterable[Row]) -> Iterator[Document]:
    """A published product has one for each stretch of time in which its prices hold, so a sale
    needs no new index."""
    for product in products:
        for start, end in pairwise([None, *offers.changes_to_come(product), None]):
            if row := offers.shown(product, start or time.time()):
                document = _document(row)
                for name, moment in filled({"from": start, "until": end}).items():
                    document.add_float(name, moment)
                yield document


def _document(product: Row) -> Document:
    title, brand = clean(product["title"]), clean(product.get("brand", ""))
    category = clean(product.get("category", ""))
    thing = itself(title)
    named = thing.replace(brand, " ", 1) if brand else thing
    leaf = category.rpartition(">")[2]
    kind = " ".join({t for end in phrases(f"{named},{leaf}") for t in ending(end)})
    details = [f"{name} {value}" for name, value in product.get("attributes", {}).items()]
    variants = product.get("variants", [])
    for each in variants:
        details.append(f"{each.get('id', '')} {each.get('title', '')}")
        details += each.get("attributes", {}).values()
    label = " , ".join([title, brand, category, clean(" , ".join(details))])
    description = clean(product.get("description", "")[:DESCRIPTION_CHARS])

    document = Document()
    for each in (product, *variants):
        if "id" in each:
            document.add_text("id", clean(each["id"]))
        if "price" in each:
            document.add_float("price", each["price"])
    document.add_text("title", " ".join(words(f"{thing} {brand}")))
    document.add_text("text", " ".join(words(f"{label} {description}")))
    unsaid = "" if description in label else CHARACTER.sub(" ", description)
    document.add_text("parts", atoms_and_pairs(f"{label} {unsaid}"))
    document.add_text("kind", f"{kind} {whole_name(leaf)}" if leaf else kind)
    document.add_text("category", atoms_and_pairs(category) or "none")
    document.add_text("accessory", " ".join(accessories(f"{named} {leaf}")) or "none")
    document.add_boolean("sold_out", product.get("stock") == 0)
    row = {name: value for name, value in product.items() if name not in _NOT_IN_RESULTS}
    document.add_bytes("row", orjson.dumps(row))
    return document
