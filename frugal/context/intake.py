"""How a message enters the view: `take` appends it in a form that every provider accepts, and
`Shrinker` then makes it small, once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from frugal.context import tables, view
from frugal.context.marks import Marks
from frugal.context.tokens import media_blocks, message_tokens
from frugal.context.view import Context, Entry
from frugal.history import EMPTY, repaired_call
from frugal.messages import Message, text_of
from frugal.settings.context import ContextSettings

# Keys that a caller may set on a message for the engine. No provider sees them.
#   aside   it keeps its place in the transcript, and stays out of the view
#   pinned  a fold keeps it as an event
#   date    the day on which it was written; the model is told of each new one
OWN_KEYS = "aside", "pinned", "date", "meta"


def take(context: Context, new: Sequence[Message]) -> Context:
    """Append `transcript[context["taken"]:]` to the view, unshrunk."""
    if not new:
        return context
    entries, aside_tokens, date = list(context["view"]), 0, context["date"]
    for at, message in _results_first(new, context["taken"]):
        if message.get("aside"):
            aside_tokens += message_tokens(message)
            continue
        is_result = message["role"] == "tool"
        each = _result(at, message, entries) if is_result else _not_a_result(at, message)
        if not view.is_result(each):
            entries += view.missing_results(entries)
        if view.role(each) == "user":
            turn = view.latest_question(entries)
            entries[turn:] = map(view.without_reasoning, entries[turn:])
            if message.get("date", date) != date:
                date = message["date"]
                entries.append(view.date_note(at, date))
        entries.append(each)
    added_tokens = aside_tokens + view.size(entries) - view.size(context["view"])
    return context | {
        "view": entries,
        "taken": context["taken"] + len(new),
        "raw_tokens": context["raw_tokens"] + added_tokens,
        "date": date,
    }


@dataclass(frozen=True)
class Shrinker:
    settings: ContextSettings
    ranked: frozenset[str]
    marks: Marks

    def shrink(self, context: Context) -> Context:
        """Rewrite the results that have not been sent yet, and cut what no window could hold."""
        entries: list[Entry] = []
        for each in context["view"]:
            if each["at"] >= context["seen"]:
                if view.is_result(each):
                    each = self._result(each, entries)
                if each["tokens"] > self.settings.window:
                    each = view.clipped(each, self.settings.window)
            entries.append(each)
        return context | {"view": entries, "seen": context["taken"]}

    def _result(self, raw: Entry, earlier: list[Entry]) -> Entry:
        message, at = raw["message"], raw["at"]
        text = text_of(message)
        value = None if media_blocks(message) else tables.parse(text)
        is_ranked = raw["tool"] in self.ranked
        top = tables.page(value, at, 1, self.settings.top_rows) if is_ranked else None
        shrunk = top or tables.write(value)
        content = message["content"] if media_blocks(message) else shrunk or text
        each = raw | view.entry(at, message | {"content": content})
        if top and (rows := tables.ROWS_MARK.search(top)):
            each["rows"] = rows[1]
        if each["tokens"] > self.settings.window:
            return each
        call = next(c for c in view.unanswered(earlier) if c["id"] == message["tool_call_id"])
        found = self.marks.long_identifiers(shrunk or text)
        each["new_ids"] = sum(value not in call["function"]["arguments"] for value in found)
        return each


def _results_first(new: Sequence[Message], start: int) -> Iterator[tuple[int, Message]]:
    """With their positions. A notice that was stored while a tool ran goes after its result."""
    notices = []
    for at, message in enumerate(new, start):
        if message.get("pinned"):
            notices.append((at, message))
            continue
        if message["role"] != "tool":
            yield from notices
            notices = []
        yield at, message
    yield from notices


def _result(at: int, message: Message, entries: list[Entry]) -> Entry:
    answers = message.get("tool_call_id")
    call = next((c for c in view.unanswered(entries) if c["id"] == answers), None)
    if call is None:
        late = f"[A tool's result came out of turn: recall(id={at})]"
        return view.entry(at, {"role": "user", "content": late}) | {"tool": "recall"}
    sent = {"role": "tool", "tool_call_id": answers, "content": message.get("content") or ""}
    return view.entry(at, sent) | {"tool": str(call["function"]["name"])}


def _not_a_result(at: int, message: Message) -> Entry:
    if message["role"] == "assistant":
        sent = {key: value for key, value in message.items() if value and key not in OWN_KEYS}
        if calls := sent.get("tool_calls"):
            sent = {"content": None} | sent | {"tool_calls": [*map(repaired_call, calls)]}
        each = view.entry(at, {"content": EMPTY} | sent)
    else:  # many providers take one system message only, so a later one goes as the user's
        each = view.entry(at, {"role": "user", "content": message.get("content") or EMPTY})
    if message["role"] not in ("user", "assistant"):
        return each | {"system": True, "pinned": True}
    return each | {"pinned": True} if message.get("pinned") else each
