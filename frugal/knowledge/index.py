"""An index of FAQ entries or of articles' sections, and which of them to show for a question."""

import asyncio
import math
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import orjson
from tantivy import Document, Occur, Query, SchemaBuilder, Searcher

from frugal.knowledge.embeddings import cosines
from frugal.knowledge.sections import SECTION_BYTES
from frugal.storage.search_index import IndexFormat
from frugal.text import search_terms

Row = dict[str, str]  # what the model is shown of a passage; it has an `id`

FULL_WORD_BYTES = 5  # five Latin letters, or two Chinese characters
# Headings are scored apart too, so that "how do I" counts for little when many begin with it.
FIELD_WEIGHTS = {"heading": 0.5, "whole": 1}
CANDIDATES = 50  # by words, when meaning has a say too
SHARE_OF_BEST = 0.4  # of the best score by words, that another passage must reach
WORDS_WEIGHT = 0.25  # of a combined score; the rest is meaning
SURE_ROWS = 3  # more are given only while all are no longer than this many full sections
_ADDRESS = re.compile(r"\]\(\S+\)")  # of a link, which says nothing about the passage

_builder = SchemaBuilder().add_bytes_field("passage", stored=True)
for _name in FIELD_WEIGHTS:
    _builder.add_text_field(_name, tokenizer_name="whitespace", index_option="freq")
SCHEMA = _builder.build()
FORMAT = IndexFormat(SCHEMA, __file__)


class Passage(NamedTuple):
    heading: str  # an entry's questions, or a section's headings
    text: str
    row: Row


class Found(NamedTuple):
    relevance: float  # 0 to 1: the largest share of the question's words that one passage has
    rows: list[Row]  # best first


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


def documents(passages: Iterable[Passage]) -> Iterator[Document]:
    for passage in passages:
        heading, text = search_terms(passage.heading), search_terms(_ADDRESS.sub("", passage.text))
        document = Document(heading=" ".join(heading), whole=" ".join(heading + text))
        document.add_bytes("passage", orjson.dumps(tuple(passage)))
        yield document


@dataclass
class Search:
    index: Searcher
    most: int = 5  # rows to give
    least_coverage: float = 0.1  # of a guess's words, that some passage must have
    passages: list[Passage] = field(default_factory=list)  # those to search by meaning too
    vectors: bytes = b""  # theirs, joined, once all are embedded

    async def find(self, text: str, vector: bytes, is_guess: bool) -> Found:
        by_meaning = bool(vector and self.vectors)
        weights = {term: self._weight(term) for term in sorted(set(search_terms(text)))}
        hits = self.hits(_any_of(weights), CANDIDATES if by_meaning else self.most)
        texts = (f"{each.heading} {each.text}" for _, each in hits[:SURE_ROWS])
        coverage = max((_coverage(weights, each) for each in texts), default=0)
        if by_meaning:
            best = _that_fit(await asyncio.to_thread(self._combined, hits, vector))
            # A model may not know a code or a script, so the best by words comes too.
            best += [each for _, each in hits[:1] if each not in best]
        elif is_guess and coverage < self.least_coverage:
            best = []
        else:
            best = _that_fit([each for score, each in hits if score >= SHARE_OF_BEST * hits[0][0]])
            # One that is about the question goes before one that mentions it.
            ranks = [score * (1 + _coverage(weights, each.heading)) ** 2 for score, each in hits]
            best = _best_first(ranks, best)
        return Found(coverage, [each.row for each in best])

    def hits(self, query: Query, most: int) -> list[tuple[float, Passage]]:
        """Scores by BM25, and passages, best first."""
        return [
            (score, Passage(*orjson.loads(self.index.doc(address)["passage"][0])))
            for score, address in self.index.search(query, max(most, 1), count=False).hits
        ]

    def _weight(self, term: str) -> float:
        """Rare words count most. But one that no passage has is more often chatter than not."""
        uses = self.index.doc_freq("whole", term)
        rarity = math.log(1 + self.index.num_docs / (uses or 1)) / (1 if uses else 2)
        return rarity * _fullness(term) ** 2

    def _combined(self, hits: list[tuple[float, Passage]], vector: bytes) -> list[Passage]:
        """Both scores are scaled to 0..1, as each embedding model has a range of its own."""
        by_words = {each.row["id"]: score / hits[0][0] for score, each in hits}
        likeness = cosines(vector, self.vectors)
        scale = (1 - WORDS_WEIGHT) / (max(likeness) - min(likeness) or 1)
        scores = (
            scale * like + WORDS_WEIGHT * by_words.get(each.row["id"], 0)
            for like, each in zip(likeness, self.passages, strict=True)
        )
        return _best_first(scores, self.passages)[: self.most]


def _any_of(terms: Iterable[str]) -> Query:
    clauses = (
        Query.boost_query(Query.term_query(SCHEMA, part, term, "freq"), weight * _fullness(term))
        for term in terms
        for part, weight in FIELD_WEIGHTS.items()
    )
    return Query.boolean_query([(Occur.Should, each) for each in clauses])


def _fullness(term: str) -> float:
    """In any language short words are mostly grammar, which a few passages cannot show."""
    return min(len(term.encode()) / FULL_WORD_BYTES, 1)


def _coverage(weights: dict[str, float], text: str) -> float:
    """The share of a question's words, by weight, that the text has."""
    held = weights.keys() & search_terms(text)
    return sum(weights[term] for term in held) / (sum(weights.values()) or 1)


def _that_fit(passages: list[Passage]) -> list[Passage]:
    sizes = accumulate(len(each.text.encode()) for each in passages)
    return passages[: max(SURE_ROWS, sum(size <= SURE_ROWS * SECTION_BYTES for size in sizes))]


def _best_first(scores: Iterable[float], passages: list[Passage]) -> list[Passage]:
    ranked = sorted(zip(scores, passages, strict=False), key=lambda pair: -pair[0])
    return [passage for _, passage in ranked]
