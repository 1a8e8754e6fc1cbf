"""An estimate of what a plain agent would have paid for a turn, and of which layer saved what.

The plain agent sends every tool and the full history to the same model, and asks for each read by
itself. Its requests are sized from the provider's own counts of ours, plus what the layers left
out, and are billed by the provider's cache rules as far as we know them.
"""

import re
from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import Any

from typing_extensions import TypedDict

from frugal.context.tokens import message_tokens
from frugal.cost.meter import PICO, Meter, totals
from frugal.messages import Message, text_of, words_of
from frugal.rates import PromptCache, Rates

LAYERS = "free", "cache", "prefetch", "schemas", "context"  # these save on the same model
LAYER_OF_PURPOSE = {"summary": "context", "cache": "cache"}  # side calls count against a saving
COUNTS = "input_tokens", "cached_tokens", "output_tokens"
LONGEST_JUDGED = 20_000  # characters of a result
_VALUE = re.compile(r': ?"([^"\\]{4,24})|(\d[\w.]{2,23})')  # the start of a JSON text, or a figure


class Request(TypedDict):
    """One of our agent's model calls."""

    tier: str  # in the middleware, the model's name
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: float
    left_out: int  # tokens of the conversation
    held_back: int  # tokens of tool schemas
    was_missed: bool  # the provider lost a prefix that we had not changed
    caused_by: str | None  # the layer, if the plain agent would not have made the call
    proposal: str  # the write that it asked for, if that made the turn go to the strong model


class History(TypedDict):
    """The plain agent's side of a thread, carried from turn to turn."""

    tokens: float  # of its conversation
    sent: dict[str, Any]  # what each tier's `PromptCache` holds of it
    spent: float


class PlainAgent:
    """Follows one turn of our transcript. `bill` is then its own, and `saved` has each layer's
    saving in dollars."""

    def __init__(
        self, history: History, prompt: int, rates_of: Callable[[str], Rates | None], now: float
    ) -> None:
        # Format 2 kept sizes without their times, so those count as expired.
        sent = {tier: held for tier, held in history["sent"].items() if isinstance(held, list)}
        self.history: History = {**history, "sent": sent}
        self.prompt, self.rates_of, self.now = prompt, rates_of, now
        self.bill: Any = Counter()
        self.saved: Any = Counter()
        self.is_priced, self._spent_before = True, history["spent"]

    def read(self, messages: Sequence[Message]) -> None:
        """Messages that cost no call, such as what staff wrote between turns."""
        self.history["tokens"] += sum(map(message_tokens, messages))

    def answer(self, turn: Sequence[Message], tier: str) -> None:
        """A turn that we answered with no agent. Each reply or read would have been a call."""
        for message in turn:
            if message["role"] == "assistant":
                self._call(tier, message_tokens(message), is_warm=self._rates(tier).warm > 0.5)
            self.read([message])

    def follow(
        self, turn: Sequence[Message], requests: Sequence[Request], reads: Container[str] = ()
    ) -> None:
        """A turn of our agent's, or its next part. `reads` names the tools that only read."""
        for ours in requests:
            if ours["caused_by"] is None:
                self._our_call(ours)
            elif ours["caused_by"] != "routing":
                self.saved[ours["caused_by"]] -= ours["usd"]
        for at, message in enumerate(turn):
            meta = message.get("meta", {})
            tool = "by_code" in meta and message["tool_calls"][0]["function"]["name"]
            if "guess" in meta or tool in reads:
                self._read_by_code(message, turn[at + 1 :], requests[0])

    def report(self, meter: Meter) -> dict[str, Any]:
        """The turn's totals from its `meter`, beside the plain agent's."""
        paid, saved = totals(meter), self.saved.copy()
        for purpose, line in (each for lines in meter.values() for each in lines.items()):
            if layer := LAYER_OF_PURPOSE.get(purpose):
                saved[layer] -= line["picodollars"] / PICO
        saved = {layer: usd for layer, usd in saved.items() if usd}
        full = {name: round(self.bill[name]) if saved else paid[name] for name in COUNTS}
        is_priced = self.is_priced and paid["usd"] is not None
        full["usd"] = paid["usd"] + sum(saved.values()) if is_priced else None
        spent = self.history["spent"] = self._spent_before + (full["usd"] or 0)
        return paid | {"full": full, "saved": saved if is_priced else {}, "thread_full_usd": spent}

    def _our_call(self, ours: Request) -> None:
        tier, sent, output = ours["tier"], ours["input_tokens"], ours["output_tokens"]
        self.history["tokens"] = sent + ours["left_out"] + ours["held_back"] - self.prompt
        if ours["was_missed"]:  # the provider would have lost the plain agent's prefix too
            self.history["sent"].pop(tier, None)
        saving = self._call(tier, output, is_warm=bool(ours["cached_tokens"])) - ours["usd"]
        self.history["tokens"] += output
        spared = {"context": abs(ours["left_out"]), "schemas": ours["held_back"]}
        for layer, tokens in spared.items():  # each is credited by its share of the tokens
            self.saved[layer] += saving * tokens / (sum(spared.values()) or 1)

    def _read_by_code(self, call: Message, after: Sequence[Message], ours: Request) -> None:
        """A guess was priced when it was made. A read that a domain's own code made counts as
        wanted if the model goes on to quote its result, which is the first message `after` it."""
        rates, size, output = self._rates(ours["tier"]), ours["input_tokens"], message_tokens(call)
        if not (expected := call["meta"].get("guess")):
            is_used, carried = _is_quoted(after), output + sum(map(message_tokens, after[:1]))
            usd = rates.call_usd(size, size, output) if is_used else -rates.usd(carried, 0, 0)
            expected = {"trips": is_used, "usd": usd}
        self.saved["prefetch"] += expected["usd"]
        for name, tokens in zip(COUNTS, (size, size * rates.caches(size), output), strict=True):
            self.bill[name] += expected["trips"] * tokens

    def _call(self, tier: str, output: int, *, is_warm: bool) -> float:
        """`is_warm` says that other conversations have kept the tools and the policy cached."""
        rates, size = self._rates(tier), self.prompt + self.history["tokens"]
        cached = PromptCache(rates, self.history["sent"]).send([(tier, size)], self.now)
        cached = cached or self.prompt * (is_warm and rates.caches(self.prompt))
        usd = rates.call_usd(size, cached, output)
        self.bill.update(input_tokens=size, cached_tokens=cached, output_tokens=output, usd=usd)
        return usd

    def _rates(self, tier: str) -> Rates:
        rates = self.rates_of(tier)
        self.is_priced &= rates is not None
        return rates or Rates(0, 0, 0)


def _is_quoted(after: Sequence[Message]) -> bool:
    own = (m for m in after if m["role"] == "assistant" and "by_code" not in m.get("meta", ()))
    written = "\n".join(map(words_of, own))
    values = _VALUE.findall(text_of(after[0])[:LONGEST_JUDGED]) if after else []
    return any((text or figure) in written for text, figure in values)
