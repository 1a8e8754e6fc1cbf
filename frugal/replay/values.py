"""The values that a reply took from earlier in its conversation, and so must be able to see."""

import re
from collections import defaultdict

from frugal.context import tables
from frugal.context.marks import Marks
from frugal.context.view import words_of
from frugal.messages import Message, text_of
from frugal.values import leaves

SHORTEST, LONGEST = 3, 80
_ALPHANUMERIC = re.compile("[A-Za-z0-9]")
_FIGURE = re.compile(r"[0-9]+(?:\.[0-9]+)?")


class Known:
    """The values that customers and tools have brought in so far."""

    def __init__(self, marks: Marks) -> None:
        self.marks = marks
        self.by_start: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, message: Message) -> None:
        if message["role"] not in ("user", "tool"):
            return
        text = text_of(message)[: tables.MAX_CHARS]
        if message["role"] == "tool" and (value := tables.parse(text)) is not None:
            texts = (leaf for _, leaf in leaves(value) if isinstance(leaf, str))
            found = [t.removesuffix(".0") if isinstance(t, tables.Number) else t for t in texts]
        else:
            found = self.marks.find("identifier", text) + _FIGURE.findall(text)
        for each in found:
            if SHORTEST <= len(each) <= LONGEST:
                self.by_start[each[:SHORTEST]].add(each)

    def cited(self, reply: Message) -> set[str]:
        text = words_of(reply)
        starts = {text[at : at + SHORTEST] for at in range(len(text))} & self.by_start.keys()
        return {value for start in starts for value in self.by_start[start] if holds(text, value)}


def holds(text: str, value: str) -> bool:
    """As a whole: 120 is not in 1200."""
    at = -1
    while (at := text.find(value, at + 1)) >= 0:
        touched = at and _ALPHANUMERIC.match(text, at - 1)
        if not value.isascii() or not (touched or _ALPHANUMERIC.match(text, at + len(value))):
            return True
    return False
