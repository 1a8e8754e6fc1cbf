"""The messages that a request can do without. Each is sent as a mark instead."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from frugal.context import view
from frugal.context.tables import QUOTED
from frugal.context.terms import QUESTION, sentences
from frugal.context.tokens import media_blocks
from frugal.context.view import Entry
from frugal.messages import asking, tool_call, with_arguments

LEAST_RESULT, LEAST_REPLY = 60, 30  # tokens; a smaller one is not worth a mark
LONGEST_ARGUMENT = 100  # characters; a longer one is prose


def places(entries: Sequence[Entry], proposal: str) -> set[int]:
    """Where they are. A `proposal` is the write that a cheaper model has just asked for, after
    reading everything. To decide on it, the next model needs the customer's words, the last
    exchange and the results that these draw on, but not the replies before."""
    results = {
        place: view.entry_text(each)
        for place, each in enumerate(entries)
        if view.is_result(each) and each["tokens"] > LEAST_RESULT
        if not media_blocks(each["message"])
    }
    found = set(_repeated(results))
    if not proposal:
        return found
    start = max(view.latest_question(entries) - 1, 0)
    exchange = (view.entry_text(each) for each in entries[start:] if "tool" not in each)
    used = _figures(" ".join([proposal, *exchange]))
    figures = {place: _figures(text) for place, text in results.items() if place not in found}
    # Every order has the customer's id. Of each tool's results, keep those that add a figure.
    covered = defaultdict[str, set[str]](set)
    for place in sorted(figures, key=lambda place: (-len(figures[place] & used), -place)):
        if figures[place] and figures[place] & used <= covered[entries[place]["tool"]]:
            found.add(place)
        covered[entries[place]["tool"]] |= figures[place]
    # The proposal may rest on a record's old state, such as its balance before a refund. So the
    # latest state of each record that is kept stays too.
    records = {place: text.partition("\n")[0] for place, text in results.items()}
    latest = {record: place for place, record in records.items()}
    found -= {latest[record] for place, record in records.items() if place not in found}
    return found | {
        place
        for place, each in enumerate(entries[:start])
        if view.role(each) == "assistant" and each["tokens"] > LEAST_REPLY and "pinned" not in each
    }


def _repeated(results: dict[int, str]) -> Iterator[int]:
    """The results that a later one repeats, as a cancellation repeats its order."""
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


def marked(each: Entry) -> Entry:
    """A call keeps its short arguments, and a reply the question that the customer answered."""
    message, mark = each["message"], f"[left out: recall(id={each['at']})]"

    def shortened(quoted: re.Match[str]) -> str:
        return f'"{mark}"' if len(quoted[0]) > LONGEST_ARGUMENT else quoted[0]

    if calls := message.get("tool_calls"):
        arguments = (QUOTED.sub(shortened, call["function"]["arguments"]) for call in calls)
        message = message | {"tool_calls": [*map(with_arguments, calls, arguments)]}
    else:
        said = [] if "tool" in each else sentences(view.entry_text(each))
        message = message | {"content": " ".join([mark, *[*filter(QUESTION.search, said)][-1:]])}
    return each | view.entry(each["at"], message)


def recalled(each: Entry) -> list[Entry]:
    """A result that is needed after all, as if the model had asked for it."""
    call = tool_call("recall", {"id": each["at"]})
    asked = view.entry(each["at"], asking(call))
    return [asked, each | {"message": each["message"] | {"tool_call_id": call["id"]}}]


def _figures(text: str) -> frozenset[str]:
    """The ids and amounts. A shorter number is in any text by chance."""
    found = (each.strip(".") for each in re.findall(r"[\w.]{3,}", text, re.ASCII))
    return frozenset(each for each in found if re.search(r"\d", each))
