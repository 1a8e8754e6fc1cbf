"""Which of two lists of examples a message is more like, by naive Bayes."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from frugal.text import ATOM

SMOOTHING = 0.5
STEM_LETTERS = 5


def _features(plain: str) -> set[str]:
    """The beginnings of words, or single Chinese characters, and each pair of neighbours."""
    stems = ["0" if word[0].isdigit() else word[:STEM_LETTERS] for word in ATOM.findall(plain)]
    return {*stems, *map(" ".join, pairwise(["^", *stems, "$"]))}


class Classifier:
    def __init__(self, these: Iterable[str], others: Iterable[str]) -> None:
        ours, theirs = (
            Counter(f for each in side for f in _features(each)) for side in (these, others)
        )
        known = ours.keys() | theirs.keys()
        our_size, their_size = (side.total() + SMOOTHING * len(known) for side in (ours, theirs))
        self._weights = {
            each: math.log((ours[each] + SMOOTHING) / our_size)
            - math.log((theirs[each] + SMOOTHING) / their_size)
            for each in known
        }

    def log_odds(self, plain: str) -> float:
        """Above zero for a message that is more like the first list."""
        return math.fsum(self._weights.get(each, 0) for each in _features(plain))
