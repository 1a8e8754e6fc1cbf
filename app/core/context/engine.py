"""The context engine: a transcript goes in, and a small, valid, cache-friendly request comes out.

For each model call: `compress`, then `truncate`, both with `transcript[context["seen"]:]`, then
`request`. A context is never changed in place.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from app.core.context import facts, payoff, summary, tables, view
from app.core.context.settings import ContextSettings
from app.core.context.summary import Summarise
from app.core.context.tokens import MESSAGE_TOKENS, count, message_tokens, prefix
from app.core.context.view import Context, Entry, empty_context, size
from app.core.errors import FrugalError
from app.core.messages import Message, text_of, to_json
from app.core.rates import Rates

__all__ = ["Context", "Engine", "empty_context"]

OPENING = "[The conversation begins.]"
MARGIN = 0.95  # of the window is used: providers count a little differently
LEAST_ROOM = 200


class Engine:
    def __init__(
        self,
        settings: ContextSettings,
        system: str,
        tools: list[dict[str, Any]],
        ranked: frozenset[str] = frozenset(),
        marks: Mapping[str, Sequence[str]] = {},
    ) -> None:
        self.settings, self.tools, self.ranked = settings, tools, ranked
        self.system: Message = {"role": "system", "content": system}
        self.marks = facts.Marks(marks)

    @cached_property
    def system_tokens(self) -> int:
        return message_tokens(self.system)

    @cached_property
    def tool_tokens(self) -> int:
        return count(to_json(self.tools))

    async def compress(
        self,
        context: Context,
        new: Sequence[Message],
        *,
        rates: Rates | None,
        summary_rates: Rates | None,
        idle_seconds: float,
        summarise: Summarise | None,
    ) -> Context:
        """Fold old messages into summary and facts, if that pays or the window demands it."""
        sent = size(context["view"])
        context = self._take(context, new)
        room = self._room(self.settings.window)
        if self._overflows(context, room):
            cut = self._forced_cut(context, room)
        else:
            prices = (rates, summary_rates or rates) if rates else (payoff.TYPICAL,) * 2
            cold = idle_seconds > self.settings.cache_seconds or not context["calls"]
            cut = self._chosen_cut(context, sent, cold, prices[0], summarise and prices[1])
        if not cut:
            return context
        if summarise is None:
            return self._fold(context, cut, room)
        old, length = context["summary"], self.settings.summary_tokens
        folded = context["view"][:cut]
        text = await summary.written(old, folded, self.marks, length, room, summarise)
        return self._fold(context, cut, room, text)

    def truncate(
        self, context: Context, new: Sequence[Message], *, window: int | None = None
    ) -> Context:
        """Take the new messages in, and hold the window: by folding, and then by cutting."""
        context = self._take(context, new)
        room = self._room(window or self.settings.window)
        if self._overflows(context, room) and (cut := self._forced_cut(context, room)):
            context = self._fold(context, cut, room)
        if self._overflows(context, room):
            context = self._squeeze(context, room)
        return context | {"seen": context["taken"], "calls": context["calls"] + 1}

    def request(self, context: Context) -> list[Message]:
        entries = context["view"]
        messages = [each["message"] for each in (*entries, *view.stand_ins(entries))]
        if context["head"] or not messages or messages[0]["role"] != "user":
            messages.insert(0, {"role": "user", "content": context["head"] or OPENING})
        return [self.system, *messages]

    def explain(self, context: Context) -> dict[str, Any]:
        """`tokens` and `raw_tokens` include the system message, and not `tool_tokens`."""
        left_out = [f"{context['cut']} messages folded"] if context["cut"] else []
        for each in context["view"]:
            if "rows" in each:
                left_out.append(f"{each['tool']}: {each['rows']} shown")
            if "kept" in each:
                left_out.append(f"message {each['at']} cut to {each['kept']} characters")
        return {
            "tokens": self.system_tokens + context["head_tokens"] + size(context["view"]),
            "raw_tokens": self.system_tokens + context["raw_tokens"],
            "tool_tokens": self.tool_tokens,
            "folds": context["folds"],
            "left_out": left_out,
        }

    def _take(self, context: Context, new: Sequence[Message]) -> Context:
        if not (new := new[context["taken"] - context["seen"] :]):
            return context
        entries, raw = list(context["view"]), context["raw_tokens"]
        for at, message in enumerate(new, context["taken"]):
            if message["role"] == "tool":
                raw += message_tokens(message)
                each = self._result(at, message, entries)
            else:
                each = view.entry(at, view.sendable(message))
                raw += each["tokens"]
            if each["message"]["role"] != "tool":
                entries += view.stand_ins(entries)
            if view.role(each) == "user":
                turn = view.question(entries)
                entries[turn:] = map(view.without_extras, entries[turn:])
            window = self.settings.window
            entries.append(view.clipped(each, window) if each["tokens"] > window else each)
        return context | {"view": entries, "taken": context["taken"] + len(new), "raw_tokens": raw}

    def _result(self, at: int, message: Message, entries: list[Entry]) -> Entry:
        text, answers = text_of(message), message.get("tool_call_id")
        call = next((c for c in view.unanswered(entries) if c["id"] == answers), None)
        if call is None:
            late = f"[A tool's result came out of turn: recall(id={at})]"
            return view.entry(at, {"role": "user", "content": late}) | {"tool": "recall"}
        name, value = call["function"]["name"], tables.parse(text)
        top = tables.page(value, at, 1, self.settings.top_rows) if name in self.ranked else None
        text = top or tables.write(value) or text
        each = view.entry(at, {"role": "tool", "tool_call_id": answers, "content": text})
        each["tool"] = name
        if top and (rows := tables.ROWS_MARK.search(top)):
            each["rows"] = rows[1]
        if each["tokens"] > self.settings.window:
            return each
        leads = {found for found in self.marks.find("identifier", text) if len(found) > 5}
        each["leads"] = sum(lead not in call["function"]["arguments"] for lead in leads)
        # Bounded, as a long run of new messages is folded only after it is all taken in.
        return each if value is None else view.referring(each, entries[-60:])

    def _room(self, window: int) -> int:
        room = int(window * MARGIN) - self.system_tokens
        if room < LEAST_ROOM:
            raise FrugalError(
                f"The system prompt takes {self.system_tokens} tokens, which leaves no room in a "
                f"window of {window}. Shorten it, or raise context.window."
            )
        return room

    def _overflows(self, context: Context, room: int) -> bool:
        entries = context["view"]
        return context["head_tokens"] + size(entries) + size(view.stand_ins(entries)) > room

    def _usual_cut(self, entries: list[Entry]) -> int:
        in_use = payoff.first_in_use(entries, self.ranked)
        return payoff.boundary(entries, min(len(entries) - self.settings.keep_messages, in_use))

    def _forced_cut(self, context: Context, room: int) -> int:
        """Far enough that the next fold is a good while off."""
        entries = context["view"]
        cut, left = 0, size(entries)
        while left > room // 2:
            left -= entries[cut]["tokens"]
            cut += 1
        while cut < len(entries) and entries[cut]["message"]["role"] == "tool":
            cut += 1
        return max(payoff.boundary(entries, cut), self._usual_cut(entries))

    def _chosen_cut(
        self, context: Context, sent: int, cold: bool, rates: Rates, summary_rates: Rates | None
    ) -> int:
        settings, entries = self.settings, context["view"]
        if settings.fold_at_tokens or settings.fold_every_messages:
            cut = payoff.boundary(entries, len(entries) - settings.keep_messages)
            limit, every = settings.fold_at_tokens, settings.fold_every_messages
            # A fold must free a good part of the limit, or the next turn would need another.
            full = limit and size(entries) > limit and size(entries[:cut]) > limit // 2
            return cut if full or (every and cut >= every) else 0
        cut = self._usual_cut(entries)
        folded = size(entries[:cut])
        head = context["head_tokens"] or settings.summary_tokens + settings.facts_tokens // 3
        dropped = folded + context["head_tokens"] - head
        if dropped < payoff.LEAST_FOLD:
            return 0
        fixed = self.system_tokens + self.tool_tokens
        resent = head + max(sent - folded, 0) + (fixed if fixed < payoff.MIN_CACHED_PREFIX else 0)
        length = settings.summary_tokens
        usd = summary_rates.usd(folded + 2 * length, 0, length) if summary_rates else 0
        worth = payoff.pays(
            dropped=dropped,
            resent=resent,
            calls=context["calls"],
            cold=cold,
            rates=rates,
            summary_usd=usd,
        )
        return cut if worth else 0

    def _fold(self, context: Context, cut: int, room: int, text: str | None = None) -> Context:
        folded, kept = context["view"][:cut], context["view"][cut:]
        if text is None:
            length = self.settings.summary_tokens
            text = summary.extracted(context["summary"], folded, self.marks, length)
        budget = min(self.settings.facts_tokens, room // 4)
        pinned = facts.pin(context["facts"], folded, self.marks, budget)
        head = prefix(facts.render(prefix(text, room // 6), pinned), room // 2)
        return context | {
            "summary": text,
            "facts": pinned,
            "head": head,
            "head_tokens": count(head) + MESSAGE_TOKENS,
            "view": view.relinked(kept),
            "cut": kept[0]["at"] if kept else context["taken"],
            "calls": 0,
            "folds": context["folds"] + 1,
        }

    def _squeeze(self, context: Context, room: int) -> Context:
        """Cut this turn's messages. If even their marks are too many, fold the oldest of them."""
        if context["head_tokens"] > room // 2:
            context = self._fold(context, 0, room)
        while True:
            entries = context["view"]
            left = room - context["head_tokens"] - size(view.stand_ins(entries))
            squeezed: Context = context | {"view": view.squeezed(entries, left)}
            if not self._overflows(squeezed, room):
                return squeezed
            asked = view.question(entries)
            start = asked + 1 if asked + 1 < len(entries) else 0
            end = (start + len(entries)) // 2 + 1
            while end < len(entries) and entries[end]["message"]["role"] == "tool":
                end += 1
            order = entries[start:end] + entries[:start] + entries[end:]
            context = self._fold(context | {"view": order}, len(entries[start:end]), room)
