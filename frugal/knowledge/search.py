"""Which FAQ entries or article sections to show the model for a question."""

from typing import NamedTuple

from frugal.knowledge.embeddings import MeaningIndex
from frugal.knowledge.index import Passage, Row, WordIndex

CANDIDATES = 50  # by words, when meaning has a say too
SHARE_OF_BEST = 0.4  # of the best score by words, that another passage must reach
WORDS_WEIGHT = 0.25  # of a combined score; the rest is meaning


class Found(NamedTuple):
    relevance: float  # 0 to 1: the largest share of the question's words that one passage has
    rows: list[Row]  # best first


class Search(NamedTuple):
    words: WordIndex
    meaning: MeaningIndex | None
    most: int  # rows to give
    least_coverage: float  # of a guess's words, that some passage must have

    async def find(self, text: str, vector: bytes, is_guess: bool) -> Found:
        by_meaning = await self.meaning.search(vector) if self.meaning and vector else []
        by_words = self.words.search(text, CANDIDATES if by_meaning else self.most)
        best = by_words[: self.most]
        coverage = max((self.words.coverage(text, each) for _, each in best), default=0)
        if by_meaning:
            return Found(coverage, _combined(by_words, by_meaning)[: self.most])
        rows = [each.row for score, each in best if score >= SHARE_OF_BEST * best[0][0]]
        return Found(coverage, [] if is_guess and coverage < self.least_coverage else rows)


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
