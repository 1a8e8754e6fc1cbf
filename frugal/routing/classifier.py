"""Which of two lists of examples a message is more like, by naive Bayes."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import chain, pairwise

from frugal.text import ATOM

SMOOTHING = 0.5
STEM_LETTERS = 5


def _features(plain: str) -> set[str]:
    """The beginnings of words, or single Chinese characters, and each pair of neighbours."""
    stems = ["0" if word[0].isdigit() else word[:STEM_LETTERS] for word in ATOM.findall(plain)]
    return {*stems, *map(" ".join, pairwise(["^", *stems, "$"]))}


def train(these: Iterable[str], others: Iterable[str]) -> dict[str, float]:
    """Each feature's weight, which is above zero if it speaks for `these`."""
    ours, theirs = (Counter(chain(*map(_features, side))) for side in (these, others))
    known = ours.keys() | theirs.keys()
    our_size, their_size = (side.total() + SMOOTHING * len(known) for side in (ours, theirs))
    return {
        each: math.log((ours[each] + SMOOTHING) / our_size)
        - math.log((theirs[each] + SMOOTHING) / their_size)
        for each in known
    }


def log_odds(weights: dict[str, float], plain: str) -> float:
    return math.fsum(weights.get(each, 0) for each in _features(plain))
