"""Search by words (BM25, on Tantivy) over FAQ entries or the sections of help articles."""

import math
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

FULL_WORD_BYTES = 5  # five Latin letters, or two Chinese characters
HEADING_WEIGHT = 0.5  # of a word in a heading, beside its weight in the whole passage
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


class WordIndex:
    def __init__(self, searcher: tantivy.Searcher) -> None:
        self._searcher = searcher

    def __len__(self) -> int:
        return self._searcher.num_docs

    def passages(self) -> list[Passage]:
        return [passage for _, passage in self._run(tantivy.Query.all_query(), len(self))]

    def search(self, text: str, most: int) -> list[tuple[float, Passage]]:
        """Scores and passages, best first. Headings are scored apart too, so that "how do I"
        counts for little there when many of them begin with it."""
        clauses = [
            tantivy.Query.boost_query(
                tantivy.Query.term_query(SCHEMA, field, term, "freq"), weight * _fullness(term)
            )
            for term in sorted(set(search_terms(text)))
            for field, weight in (("heading", HEADING_WEIGHT), ("whole", 1))
        ]
        either = [(tantivy.Occur.Should, each) for each in clauses]
        return self._run(tantivy.Query.boolean_query(either), most)

    def coverage(self, text: str, passage: str) -> float:
        """The share of the text's words that the passage has. Rare words count most."""
        held = set(search_terms(passage))
        weights = {}
        for term in set(search_terms(text)):
            uses = self._searcher.doc_freq("whole", term)
            # A word that no passage has is more often chatter than the subject.
            rarity = math.log(1 + len(self) / (uses or 1)) / (1 if uses else 2)
            weights[term] = rarity * _fullness(term) ** 2
        return sum(weights[term] for term in held & weights.keys()) / (sum(weights.values()) or 1)

    def _run(self, query: tantivy.Query, most: int) -> list[tuple[float, Passage]]:
        hits = self._searcher.search(query, max(most, 1), count=False).hits
        return [
            (score, Passage(*orjson.loads(self._searcher.doc(address)["passage"][0])))
            for score, address in hits
        ]


def _fullness(term: str) -> float:
    """In any language short words are mostly grammar, which a few passages cannot show."""
    return min(len(term.encode()) / FULL_WORD_BYTES, 1)
