"""How FAQ entries and the sections of help articles are numbered and put in a Tantivy index."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import orjson
import regex
import tantivy

from frugal.knowledge import words
from frugal.knowledge.words import search_terms
from frugal.storage.search_index import IndexFormat

Row = dict[str, str]  # what the model is shown of a passage; it has an `id`

_ADDRESS = regex.compile(r"\]\(\S+\)")  # of a link, which says nothing about the passage

_builder = tantivy.SchemaBuilder().add_bytes_field("passage", stored=True)
for _name in "heading", "whole":
    _builder.add_text_field(_name, tokenizer_name="whitespace", index_option="freq")
SCHEMA = _builder.build()
FORMAT = IndexFormat(SCHEMA, __file__, words.__file__)


class Passage(NamedTuple):
    heading: str  # an entry's questions, or a section's headings
    text: str
    row: Row


def numbered(keys: Sequence[str]) -> list[int]:
    """A short, distinct number for each key. It comes from the key and not from its position, so
    a number that a conversation has seen means the same passage after the next import."""
    least = max(100, 10 ** len(str(len(keys))))
    numbers: dict[int, None] = {}
    for key in keys:
        number = least + zlib.crc32(key.encode()) % (9 * least)
        while number in numbers:
            number += 1
        numbers[number] = None
    return list(numbers)


def documents(passages: Iterable[Passage]) -> Iterator[tantivy.Document]:
    for passage in passages:
        heading, text = search_terms(passage.heading), search_terms(_ADDRESS.sub("", passage.text))
        document = tantivy.Document()
        document.add_text("heading", " ".join(heading))
        document.add_text("whole", " ".join(heading + text))
        document.add_bytes("passage", orjson.dumps(tuple(passage)))
        yield document
