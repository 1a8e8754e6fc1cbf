"""The results that a request can do without. Each is sent as a mark instead."""

import re
from collections.abc import Iterator, Sequence

from frugal.context import view
from frugal.context.tokens import media_blocks
from frugal.context.view import Entry
from frugal.messages import tool_call

LEAST_TOKENS = 60  # a smaller result is not worth a mark
RECENT_TURNS = 2


def places(entries: Sequence[Entry], proposal: str) -> Iterator[int]:
    """Where the results are that a later one repeats, as a cancellation repeats its order.

    A `proposal` is the write that a cheaper model has just asked for, after reading everything.
    Then a result is also unused if none of its ids or amounts is in that call or the last turns.
    """
    results = {
        place: view.entry_text(each)
        for place, each in enumerate(entries)
        if view.is_result(each) and each["tokens"] > LEAST_TOKENS
        if not media_blocks(each["message"])
    }
    latest: dict[str, set[str]] = {}  # the lines of each record, by its first line
    for place, text in reversed(results.items()):
        first, *rest = text.split("\n")
        lost = set(rest).difference(latest.get(first, ()))  # such as its old status
        is_same = not lost or (
            len(lost) == 1 and _figures(first) and not re.search(r"\d", min(lost))
        )
        if first in latest and is_same:
            yield place
        latest.setdefault(first, set(rest))
    if not proposal:
        return
    questions = [each["at"] for each in entries if view.role(each) == "user"][-RECENT_TURNS:]
    recent = (e for e in entries if e["at"] >= min(questions, default=0) - 1 and "tool" not in e)
    used = _figures(" ".join([proposal, *map(view.entry_text, recent)]))
    figures = {place: _figures(text) for place, text in results.items()}
    for place, its in figures.items():
        alike = {f for at, f in figures.items() if entries[at]["tool"] == entries[place]["tool"]}
        # What all of a tool's results have, such as the customer's id, singles out none of them.
        own = its - its.intersection(*alike) if len(alike) > 1 else its
        if own and not own & used:
            yield place


def marked(each: Entry) -> Entry:
    mark = f"[left out: recall(id={each['at']})]"
    return each | view.entry(each["at"], each["message"] | {"content": mark})


def recalled(each: Entry) -> list[Entry]:
    """A result that is needed after all, as if the model had asked for it."""
    call = tool_call("recall", {"id": each["at"]})
    asked = view.entry(each["at"], {"role": "assistant", "content": None, "tool_calls": [call]})
    return [asked, each | {"message": each["message"] | {"tool_call_id": call["id"]}}]


def _figures(text: str) -> frozenset[str]:
    """The ids and amounts. A shorter number is in any text by chance."""
    found = (each.strip(".") for each in re.findall(r"[\w.]{3,}", text, re.ASCII))
    return frozenset(each for each in found if re.search(r"\d", each))
