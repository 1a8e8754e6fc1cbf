"""What the model sees of a thread, as plain data, and how its messages are cut.

The view is the recent messages. Older ones are folded: they leave the view, and notes about them
(the head) go before it. A mark is a note in brackets that tells the model what was left out.
"""

from collections.abc import Sequence
from typing import NotRequired

from typing_extensions import TypedDict

from frugal.context.tokens import media_blocks, message_tokens, prefix
from frugal.history import NO_RESULT, STANDARD_KEYS
from frugal.messages import Message, text_of, to_json, with_arguments

DATE_NOTE = "[Today is {}]"
MARK_TOKENS = 40  # what a message cut down to its mark may take


class Entry(TypedDict):
    at: int  # position in the transcript
    message: Message
    tokens: int
    tool: NotRequired[str]  # on a result: the tool's name
    rows: NotRequired[str]  # on a result that lost rows: which are shown
    new_ids: NotRequired[int]  # on a result: how many identifiers it brought into view
    kept: NotRequired[int]  # on a message that was cut: the characters left
    system: NotRequired[bool]  # it goes as a user message, and is not the customer's
    pinned: NotRequired[bool]  # a fold keeps it as an event
    date: NotRequired[str]  # on a note of the date


class Context(TypedDict):
    view: list[Entry]  # the messages that have not been folded
    head: str  # the notes, as the model reads them: the next four, written out
    summary: str
    words: list[str]  # the customer's folded messages
    facts: dict[str, list[str]]
    folded_date: str  # the date at the end of the folded messages
    head_tokens: int
    backlog: list[str]  # lines that are folded, and that no summary covers yet
    date: str  # of the customer's latest message
    cut: int  # how many of the transcript's messages are folded away
    taken: int  # how many have been taken into the view
    seen: int  # how many of those `truncate` has shrunk
    raw_tokens: int  # of all the messages taken, as they came
    folds: int
    # For each reader since that fold: the view's length, the time and `left_out` at its last call.
    sent: dict[str, tuple[int, float, list[int]]]
    left_out: list[int]  # the places in the view of messages that the latest request did without


def empty_context() -> Context:
    return Context(
        view=[], head="", summary="", words=[], facts={}, folded_date="", head_tokens=0,
        backlog=[], date="", cut=0, taken=0, seen=0, raw_tokens=0, folds=0, sent={},
        left_out=[],
    )  # fmt: skip


def entry(at: int, message: Message) -> Entry:
    return {"at": at, "message": message, "tokens": message_tokens(message)}


def date_note(at: int, date: str) -> Entry:
    note = entry(at, {"role": "user", "content": DATE_NOTE.format(date)})
    return note | {"system": True, "date": date}


def attachments_mark(each: Entry) -> str:
    return f"[attachment left out: recall(id={each['at']})]"


def size(view: Sequence[Entry]) -> int:
    """In tokens."""
    return sum(each["tokens"] for each in view)


def role(each: Entry) -> str:
    """Who wrote it, which may differ from the role that it is sent in."""
    if "system" in each:
        return "system"
    return "tool" if "tool" in each else str(each["message"]["role"])


def is_result(each: Entry) -> bool:
    """Whether it is sent as a tool message. A result that answers no call is not."""
    return bool(each["message"]["role"] == "tool")


def entry_text(each: Entry) -> str:
    return text_of(each["message"])


def latest_question(view: Sequence[Entry]) -> int:
    """Where the customer's latest message is."""
    return next((at for at in reversed(range(len(view))) if role(view[at]) == "user"), 0)


def unanswered(view: Sequence[Entry]) -> list[Message]:
    """The calls at the end of the view that have no result yet."""
    at = len(view) - 1
    while at >= 0 and is_result(view[at]):
        at -= 1
    calls = list(view[at]["message"].get("tool_calls", ())) if at >= 0 else []
    for result in view[at + 1 :]:
        calls.remove(next(c for c in calls if c["id"] == result["message"]["tool_call_id"]))
    return calls


def missing_results(view: Sequence[Entry]) -> list[Entry]:
    """A note in place of each result that never came: providers refuse a call without one."""
    return [
        entry(view[-1]["at"], {"role": "tool", "tool_call_id": call["id"], "content": NO_RESULT})
        | {"tool": call["function"]["name"]}
        for call in unanswered(view)
    ]


def without_reasoning(each: Entry) -> Entry:
    """Reasoning is wanted back within its own turn only."""
    message = each["message"]
    if all(key in STANDARD_KEYS for key in message):
        return each
    return each | entry(each["at"], {k: message[k] for k in STANDARD_KEYS if k in message})


def clipped(each: Entry, most: int) -> Entry:
    """The start of a message, in about `most` tokens, and a mark that says how to get the rest."""
    message = {k: v for k, v in each["message"].items() if k in STANDARD_KEYS}
    if calls := message.get("tool_calls"):
        share = max(most // (len(calls) + 1), MARK_TOKENS)
        cut = to_json({"cut": f"recall(id={each['at']})"})
        message["tool_calls"] = [
            with_arguments(call, cut) if message_tokens({"tool_calls": [call]}) > share else call
            for call in calls
        ]
        most = share
    text = entry_text(each)[: each.get("kept")]
    start = prefix(text, most - MARK_TOKENS)
    if start != text and "\n" in start[-200:]:
        start = start.rpartition("\n")[0]
    if start == entry_text(each) and not media_blocks(message):
        return each | entry(each["at"], message)
    offset = 0 if "rows" in each else len(start)
    parts = [start.rstrip("\n"), attachments_mark(each)] if media_blocks(message) else [start]
    if start != entry_text(each):
        parts.append(f"[cut; the rest: recall(id={each['at']},offset={offset})]")
    message["content"] = "\n".join(filter(None, parts))
    return each | entry(each["at"], message) | {"kept": len(start)}


def squeezed(view: list[Entry], room: int) -> list[Entry]:
    """Cut the longest messages to one length: results first, the others only if that fails."""
    for roles, floor in (("tool",), 4 * MARK_TOKENS), (("tool", "assistant", "user"), MARK_TOKENS):
        sizes = sorted(each["tokens"] for each in view if role(each) in roles)
        left = room - size(view) + sum(sizes)
        for done, tokens in enumerate(sizes):
            if tokens > (share := left // (len(sizes) - done)):
                most = max(share, floor)
                view = [
                    clipped(e, most) if e["tokens"] > most and role(e) in roles else e for e in view
                ]
                break
            left -= tokens
    return view
