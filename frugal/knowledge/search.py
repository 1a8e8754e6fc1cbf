"""Which FAQ entries or article sections to show the model for a question."""

import asyncio
import logging
from typing import NamedTuple

from frugal.cost.meter import Payer
from frugal.knowledge.embeddings import MeaningIndex
from frugal.knowledge.index import Passage, Row, WordIndex
from frugal.models.errors import ModelError, OverBudget

log = logging.getLogger(__name__)

LONGEST_QUERY = 2000  # characters
CANDIDATES = 50  # by words, when meaning has a say too
SHARE_OF_BEST = 0.4  # of the best score by words, that another passage must reach
WORDS_WEIGHT = 0.25  # of a combined score; the rest is meaning
EMBEDDING_SECONDS = 5


class Found(NamedTuple):
    relevance: float  # 0 to 1: the largest share of the question's words that one passage has
    rows: list[Row]  # best first


class Search:
    def __init__(self, words: WordIndex, meaning: MeaningIndex | None, most: int) -> None:
        self._words, self._meaning, self._most = words, meaning, most

    async def find(self, text: str, least_coverage: float, payer: Payer | None) -> Found:
        """With no payer, no model is called. By words alone, nothing is found unless some passage
        has `least_coverage` of the text's words."""
        text = text[:LONGEST_QUERY]
        by_meaning = await self._by_meaning(text, payer)
        by_words = self._words.search(text, CANDIDATES if by_meaning else self._most)
        best = by_words[: self._most]
        coverage = max((self._words.coverage(text, each) for _, each in best), default=0)
        if by_meaning:
            return Found(coverage, _combined(by_words, by_meaning)[: self._most])
        rows = [each.row for score, each in best if score >= SHARE_OF_BEST * best[0][0]]
        return Found(coverage, rows if coverage >= least_coverage else [])

    async def _by_meaning(self, text: str, payer: Payer | None) -> list[tuple[float, Passage]]:
        if not (self._meaning and payer and text.strip()):
            return []
        try:
            async with asyncio.timeout(EMBEDDING_SECONDS):
                return await self._meaning.search(text, payer)
        except (ModelError, OverBudget, TimeoutError) as error:
            log.warning("Searching by words alone, as embedding failed: %s", str(error) or "slow")
            return []


def _combined(
    by_words: list[tuple[float, Passage]], by_meaning: list[tuple[float, Passage]]
) -> list[Row]:
    """Both scores are scaled to 0..1, as each embedding model has a range of its own."""
    words = {each.row["id"]: score / by_words[0][0] for score, each in by_words}
    low, high = min(score for score, _ in by_meaning), max(score for score, _ in by_meaning)

    def combined(hit: tuple[float, Passage]) -> float:
        meaning = (hit[0] - low) / (high - low or 1)
        return (1 - WORDS_WEIGHT) * meaning + WORDS_WEIGHT * words.get(hit[1].row["id"], 0)

    return [each.row for _, each in sorted(by_meaning, key=combined, reverse=True)]
