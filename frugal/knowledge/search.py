"""Which FAQ entries or article sections to show the model for a question."""

import asyncio
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from frugal.knowledge.embeddings import cosines
from frugal.knowledge.index import Passage, Row, WordIndex
from frugal.knowledge.sections import SECTION_BYTES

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
    words: WordIndex
    most: int = 5  # rows to give
    least_coverage: float = 0.1  # of a guess's words, that some passage must have
    passages: list[Passage] = field(default_factory=list)  # those to search by meaning too
    vectors: bytes = b""  # theirs, joined, once all are embedded

    async def find(self, text: str, vector: bytes, is_guess: bool) -> Found:
        by_meaning = bool(vector and self.vectors)
        hits = self.words.search(text, CANDIDATES if by_meaning else self.most)
        texts = (f"{each.heading} {each.text}" for _, each in hits[:SURE_ROWS])
        coverage = max((self.words.coverage(text, each) for each in texts), default=0)
        if by_meaning:
            best = await asyncio.to_thread(self._combined, hits, vector)
        elif is_guess and coverage < self.least_coverage:
            best = []
        else:
            best = [each for score, each in hits if score >= SHARE_OF_BEST * hits[0][0]]
        sizes = accumulate(len(each.text.encode()) for each in best)
        count = max(SURE_ROWS, sum(size <= SURE_ROWS * SECTION_BYTES for size in sizes))
        rows = [each.row for each in best[:count]]
        if not by_meaning:  # one that is about the question goes before one that mentions it
            about = {each.row["id"]: self.words.coverage(text, each.heading) for each in best}
            scores = {each.row["id"]: score for score, each in hits}
            rows.sort(key=lambda row: -scores[row["id"]] * (1 + about[row["id"]]) ** 2)
        # The best by words always comes too, as an embedding model may not know a code or a script.
        missed = [each.row for _, each in hits[:1] if by_meaning and each.row not in rows]
        return Found(coverage, rows + missed)

    def _combined(self, hits: list[tuple[float, Passage]], vector: bytes) -> list[Passage]:
        """Both scores are scaled to 0..1, as each embedding model has a range of its own."""
        by_words = {each.row["id"]: score / hits[0][0] for score, each in hits}
        likeness = cosines(vector, self.vectors)
        scale = (1 - WORDS_WEIGHT) / (max(likeness) - min(likeness) or 1)
        scores = (
            scale * like + WORDS_WEIGHT * by_words.get(each.row["id"], 0)
            for like, each in zip(likeness, self.passages, strict=True)
        )
        ranked = sorted(zip(scores, self.passages, strict=True), key=lambda pair: -pair[0])
        return [each for _, each in ranked[: self.most]]
