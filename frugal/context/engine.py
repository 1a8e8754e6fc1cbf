"""The context engine: a transcript goes in, and a small, valid, cache-friendly request comes out.

Before each model call, run `compress`, `truncate` and `calls.before_call`. The first two each take
`transcript[context["taken"]:]`, and either may be left out. A context is never changed in place.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from frugal.context import facts, notes, payoff, unused, view
from frugal.context.intake import Shrinker, take
from frugal.context.marks import Marks
from frugal.context.tokens import MESSAGE_TOKENS, count, schema_tokens
from frugal.context.view import Context, Entry, empty_context, size
from frugal.errors import FrugalError
from frugal.messages import Message
from frugal.rates import Rates, Reader
from frugal.settings.context import ContextSettings

__all__ = ["Context", "Engine", "empty_context"]

OPENING = "[The conversation begins.]"
GO_ON = "[Go on with the customer's last message.]"
MARGIN = 0.95  # providers count a little differently
LEAST_ROOM = 200  # tokens that the window must leave beside the system message
ROW_TOKENS = 100  # a generous guess at one row of a ranked result
DIGEST_QUOTES = 5  # of the customer's messages, in a hand-off's digest


class Engine:
    """`ranked` names the tools whose results may lose rows, and `writes` those that are known to
    change something. `tools` are only counted, to price a fold; a call may be sent others."""

    def __init__(
        self,
        settings: ContextSettings,
        system: str,
        tools: Sequence[dict[str, Any]],
        ranked: frozenset[str] = frozenset(),
        marks: Mapping[str, Sequence[str]] = {},
        writes: frozenset[str] = frozenset(),
    ) -> None:
        self.settings, self.system, self.tools, self.ranked = settings, system, tools, ranked
        self.system_tokens, self.tool_tokens = count(system) + MESSAGE_TOKENS, schema_tokens(tools)
        self.prompt_tokens = self.system_tokens + self.tool_tokens  # these start every request
        self.marks = Marks(marks)
        self.cuts = payoff.Cuts(settings, self.marks, ranked)
        self.shrinker = Shrinker(settings, ranked, self.marks)
        self.note_writer = notes.NoteWriter(settings, facts.FactPicker(self.marks, ranked, writes))

    async def compress(
        self,
        context: Context,
        new: Sequence[Message],
        reader: Reader,
        *,
        summary_rates: Rates | None,
        summarise: notes.Summarise | None,
    ) -> Context:
        """Fold old turns into notes, if that pays for this reader or the window is nearly full."""
        cached, first_new = self.repeated_tokens(context, reader), context["taken"]
        context, room = take(context, new), self._room()
        likely = context | {"view": [self._as_if_shrunk(e, first_new) for e in context["view"]]}
        if self._overflows(likely, room):
            cut = self.cuts.forced(likely, room)
        else:
            summary_rates = (summary_rates or reader.rates) if summarise else None
            fixed = self.prompt_tokens
            cut = self.cuts.by_choice(likely, reader.rates, summary_rates, fixed, cached)
        if not cut:
            return context
        context = self.note_writer.fold(context, cut, room)
        if not summarise:
            return context | {"backlog": []}
        return await self.note_writer.summarised(context, summarise, room)

    def truncate(
        self, context: Context, new: Sequence[Message] = (), *, window: int | None = None
    ) -> Context:
        """Shrink the new results, and fit the request into the window: first by folding with no
        model, and then by cutting messages."""
        context, room = self.shrinker.shrink(take(context, new)), self._room(window)
        if not self._overflows(context, room):
            return context
        while self._overflows(context, room) and (cut := self.cuts.forced(context, room)):
            context = self.note_writer.fold(context, cut, room)
        if self._overflows(context, room):
            context = self._squeeze(context, room)
        return self.note_writer.trimmed(context)

    def refolded(self, folded: Sequence[Message], summary_text: str) -> Context:
        """The context of a thread whose first messages were folded before, into this summary."""
        context, room = take(empty_context(), folded), self._room()
        context = self.note_writer.fold(context, len(context["view"]), room)
        return notes.with_head(context | {"summary": summary_text, "backlog": []}, room)

    def repeated_tokens(self, context: Context, reader: Reader) -> int:
        """How much of the request this reader has in its cache from its own last one."""
        read, at, _ = context["sent"].get(reader.name, (0, 0, []))
        repeated = self.prompt_tokens + context["head_tokens"] + size(context["view"][:read])
        return repeated if read and reader.rates.caches(repeated, reader.now - at) else 0

    def for_reader(self, context: Context, reader: Reader, proposal: str = "") -> Context:
        """Leave out unused messages, but none that this model has cached: that would be a miss."""
        entries, found = context["view"], unused.places(context["view"], proposal)
        read, _, was_left_out = context["sent"].get(reader.name, (0, 0, []))
        if (cached := self.repeated_tokens(context, reader)) and reader.rates.discounts(cached):
            # The cached part must stay as it was, so a result that is needed now goes at the end.
            needed = (entries[at] for at in was_left_out if at not in found and at < len(entries))
            recalled = map(unused.recalled, filter(view.is_result, needed))
            entries = [*entries, *chain.from_iterable(recalled)]
            if not self._overflows(context | {"view": entries}, self._room()):
                found = {*was_left_out, *(at for at in found if at >= read)}
                context = context | {"view": entries}
        sent = context["sent"] | {reader.name: (len(context["view"]), reader.now, sorted(found))}
        return context | {"sent": sent, "left_out": sorted(found)}

    def request(self, context: Context) -> list[Message]:
        """The messages to send, the system message first."""
        messages = [each["message"] for each in self.entries(context)]
        if messages[-1]["role"] == "assistant":  # as after a notice; providers refuse such an end
            messages.append({"role": "user", "content": GO_ON})
        return [{"role": "system", "content": self.system}, *messages]

    def entries(self, context: Context) -> list[Entry]:
        """The request after its system message. It always opens with a user message."""
        entries = [
            unused.marked(each) if place in context["left_out"] else each
            for place, each in enumerate(context["view"])
        ] + view.missing_results(context["view"])
        if context["head"] or not entries or entries[0]["message"]["role"] != "user":
            opening = {"role": "user", "content": context["head"] or OPENING}
            entries.insert(0, Entry(at=-1, message=opening, tokens=context["head_tokens"]))
        return entries

    def explain(self, context: Context) -> dict[str, Any]:
        """`tokens` and `raw_tokens` include the system message, and not `tool_tokens`."""
        left_out = [f"{context['cut']} messages folded"] if context["cut"] else []
        for place, each in enumerate(context["view"]):
            if place in context["left_out"]:
                left_out.append(f"{each.get('tool', 'a reply')}: unused")
            elif "rows" in each:
                left_out.append(f"{each['tool']}: {each['rows']} shown")
            if "kept" in each:
                left_out.append(f"message {each['at']} cut to {each['kept']} characters")
        return {
            "tokens": self.system_tokens + size(self.entries(context)),
            "raw_tokens": self.system_tokens + context["raw_tokens"],
            "tool_tokens": self.tool_tokens,
            "folds": context["folds"],
            "left_out": left_out,
        }

    def digest(self, context: Context, new: Sequence[Message]) -> tuple[str, str]:
        """For a hand-off's ticket: the summary with the customer's latest words, and the facts."""
        context = self.truncate(context, new)
        whole = self.note_writer.fold(context, len(context["view"]), self.settings.window)
        quotes = [f"> {facts.short(text)}" for text in whole["words"][-DIGEST_QUOTES:]]
        return "\n".join([whole["summary"], *quotes]).strip(), facts.render(whole["facts"])

    def _as_if_shrunk(self, each: Entry, first_new: int) -> Entry:
        """A new ranked result counts only for the rows that `truncate` will leave of it."""
        if each["at"] >= first_new and each.get("tool") in self.ranked:
            return each | {"tokens": min(each["tokens"], self.settings.top_rows * ROW_TOKENS)}
        return each

    def _room(self, window: int | None = None) -> int:
        """The tokens that the window leaves for the notes and the messages."""
        window = window or self.settings.window
        if (room := int(window * MARGIN) - self.system_tokens) < LEAST_ROOM:
            raise FrugalError(
                f"The system prompt takes {self.system_tokens} tokens, which leaves no room in a "
                f"window of {window}. Shorten it, or raise context.window."
            )
        return room

    def _overflows(self, context: Context, room: int) -> bool:
        entries = context["view"]
        return context["head_tokens"] + size(entries) + size(view.missing_results(entries)) > room

    def _squeeze(self, context: Context, room: int) -> Context:
        """Shorten this turn's messages. If even their stubs do not fit, fold the oldest."""
        if context["head_tokens"] > room * notes.MOST_OF_ROOM:  # written for a larger window
            context = self.note_writer.fold(context, 0, room)
        while True:
            entries = context["view"]
            left = room - context["head_tokens"] - size(view.missing_results(entries))
            squeezed: Context = context | {"view": view.squeezed(entries, left)}
            if not self._overflows(squeezed, room):
                return squeezed
            # Fold the older half of what follows the question, and keep the question itself.
            asked = view.latest_question(entries)
            start = asked + 1 if asked + 1 < len(entries) else 0
            end = max((start + len(entries)) // 2, start + 1)
            while end < len(entries) and view.is_result(entries[end]):
                end += 1
            moved = entries[start:end] + entries[:start] + entries[end:]
            context = self.note_writer.fold(context | {"view": moved}, end - start, room)
