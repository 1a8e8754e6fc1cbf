"""The customer's own messages, which a fold keeps word for word."""

import re
from collections.abc import Sequence

from frugal.context.marks import Marks
from frugal.context.terms import QUESTION, rarity
from frugal.context.tokens import count, media_blocks
from frugal.context.view import Entry, attachments_mark, entry_text, role

QUOTE_TOKENS = 2  # the line break and the mark before each message


def customer_messages(folded: Sequence[Entry], marks: Marks) -> list[str]:
    """The customer's messages among these, small talk aside."""
    said = []
    for each in folded:
        if role(each) == "user":
            text = entry_text(each).strip()
            if media_blocks(each["message"]):
                said.append(f"{text} {attachments_mark(each)}".strip())
            elif not marks.is_small_talk(text):
                said.append(text)
    return said


def split_by_budget(said: Sequence[str], budget: int, marks: Marks) -> tuple[list[str], list[str]]:
    """The messages that stay, and those that must go to the summary.

    The latest fill half of the budget, since they may overrule any before them. The rest goes to
    the most important of the older ones.
    """
    sizes = [count(text) + QUOTE_TOKENS for text in said]
    if sum(sizes) <= budget:
        return list(said), []
    kept, left = set(), budget
    for at in reversed(range(len(said))):
        if left - sizes[at] < budget // 2:
            break
        kept.add(at)
        left -= sizes[at]
    scores = [rare * _weight(text, marks) for text, rare in zip(said, rarity(said), strict=True)]
    scores[0] *= 2  # a thread usually opens with what it is about
    # One long message must not push out many short ones, so the long ones come last.
    for at in sorted(range(len(said)), key=lambda at: (sizes[at] > budget // 8, -scores[at], -at)):
        if at not in kept and sizes[at] <= left:
            kept.add(at)
            left -= sizes[at]
    return [said[at] for at in sorted(kept)], [t for at, t in enumerate(said) if at not in kept]


def _weight(text: str, marks: Marks) -> float:
    """A message counts for more if it is a statement, has a number, or matches `intent`."""
    signs = not QUESTION.search(text[-20:]), re.search(r"\d", text), marks.has("intent", text)
    return 1.5 ** sum(map(bool, signs))
