"""Which FAQ entries or article sections to show the model for a question."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import orjson
from tantivy import Occur, Query, Searcher

from frugal.knowledge.embeddings import cosines
from frugal.knowledge.index import SCHEMA, Passage, Row
from frugal.knowledge.sections import SECTION_BYTES
from frugal.knowledge.words import search_terms

FULL_WORD_BYTES = 5  # five Latin letters, or two Chinese characters
HEADING_WEIGHT = 0.5  # of a word in a heading, beside its weight in the whole passage
CANDIDATES = 50  # by words, when meaning has a say too
SHARE_OF_BEST = 0.4  # of the best score by words, that another passage must reach
WORDS_WEIGHT = 0.25  # of a combined score; the rest is meaning
SURE_ROWS = 3  # more are given only while all are no longer than this many full sections


class Found(NamedTuple):
    relevance: float  # 0 to 1: the largest share of the question's words that one passage has
    rows: list[Row]  # best first


@dataclass
class Search:
    kind: str  # faq or docs
    index: Searcher
    most: int = 5  # rows to give
    least_coverage: float = 0.1  # of a guess's words, that some passage must have
    passages: list[Passage] = field(default_factory=list)  # those to search by meaning too
    vectors: bytes = b""  # theirs, joined, once all are embedded

    async def find(self, text: str, vector: bytes, is_guess: bool) -> Found:
        by_meaning = bool(vector and self.vectors)
        hits = self.hits(_any_word_of(text), CANDIDATES if by_meaning else self.most)
        texts = (f"{each.heading} {each.text}" for _, each in hits[:SURE_ROWS])
        coverage = max((self._coverage(text, each) for each in texts), default=0)
        if by_meaning:
            best = await asyncio.to_thread(self._combined, hits, vector)
        elif is_guess and coverage < self.least_coverage:
            best = []
        else:
            best = [each for score, each in hits if score >= SHARE_OF_BEST * hits[0][0]]
        sizes = accumulate(len(each.text.encode()) for each in best)
        count = max(SURE_ROWS, sum(size <= SURE_ROWS * SECTION_BYTES for size in sizes))
        best = best[:count]
        if by_meaning:  # a model may not know a code or a script, so the best by words comes too
            best += [each for _, each in hits[:1] if each not in best]
        else:  # one that is about the question goes before one that mentions it
            ranks = [score * (1 + self._coverage(text, each.heading)) ** 2 for score, each in hits]
            best = _best_first(ranks[: len(best)], best)
        return Found(coverage, [each.row for each in best])

    def hits(self, query: Query, most: int) -> list[tuple[float, Passage]]:
        """Scores by BM25, and passages, best first."""
        return [
            (score, Passage(*orjson.loads(self.index.doc(address)["passage"][0])))
            for score, address in self.index.search(query, max(most, 1), count=False).hits
        ]

    def _coverage(self, text: str, passage: str) -> float:
        """The share of the text's words that the passage has. Rare words count most."""
        held = set(search_terms(passage))
        weights = {}
        for term in set(search_terms(text)):
            uses = self.index.doc_freq("whole", term)
            # A word that no passage has is more often chatter than the subject.
            rarity = math.log(1 + self.index.num_docs / (uses or 1)) / (1 if uses else 2)
            weights[term] = rarity * _fullness(term) ** 2
        return sum(weights[term] for term in held & weights.keys()) / (sum(weights.values()) or 1)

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


def _any_word_of(text: str) -> Query:
    """Headings are scored apart too, so that "how do I" counts for little there when many of them
    begin with it."""
    clauses = [
        Query.boost_query(Query.term_query(SCHEMA, part, term, "freq"), weight * _fullness(term))
        for term in sorted(set(search_terms(text)))
        for part, weight in (("heading", HEADING_WEIGHT), ("whole", 1))
    ]
    return Query.boolean_query([(Occur.Should, each) for each in clauses])


def _fullness(term: str) -> float:
    """In any language short words are mostly grammar, which a few passages cannot show."""
    return min(len(term.encode()) / FULL_WORD_BYTES, 1)


def _best_first(scores: Iterable[float], passages: list[Passage]) -> list[Passage]:
    ranked = sorted(zip(scores, passages, strict=True), key=lambda pair: -pair[0])
    return [passage for _, passage in ranked]
