"""An estimate of what a plain agent would have paid for a turn, and of which layer saved what.

The plain agent sends every tool and the full history to the same model, and asks for each read by
itself. Its requests are sized from the provider's own counts of ours, plus what the layers left
out, and are billed by the provider's cache rules as far as we know them.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NotRequired

from typing_extensions import TypedDict

from frugal.context.tokens import message_tokens
from frugal.context.view import words_of
from frugal.cost.meter import PICO, Meter, totals
from frugal.messages import Message, text_of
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


class History(TypedDict):
    """The plain agent's side of a thread, carried from turn to turn."""

    tokens: float  # of its conversation
    sent: dict[str, Any]  # what each tier's `PromptCache` holds of it
    spent: float
    unasked: NotRequired[float]  # tokens in our transcript that it would never have had
    unwanted: NotRequired[float]  # of those, the ones that wrong guesses brought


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
                self._call(tier, message_tokens(message))
            self.read([message])

    def follow(self, turn: Sequence[Message], requests: Sequence[Request]) -> None:
        """A turn of our agent's, or its next part. Only its calls, and reads that code made for
        it, cost a call."""
        waiting = [each for each in requests if each["caused_by"] != "routing"]
        unexplained = sum(self.saved.values()) - self.bill["usd"] - sum(r["usd"] for r in waiting)
        odds, is_guess = 1.0, False  # that the plain agent has the latest call, and its results
        for at, message in enumerate(turn):
            size, meta = message_tokens(message), message.get("meta", {})
            if message["role"] == "assistant":
                odds, is_guess = 1.0, "by_code" in meta
                if waiting and is_guess:
                    expected = meta.get("guess") or _judged_by_use(turn[at + 1 :])
                    odds = expected["odds"]
                    self._spared_call(waiting[0], size, expected["trips"])
                elif waiting:
                    odds = 0.0 if waiting[0]["caused_by"] else 1.0
                    self._our_call(waiting.pop(0))
            self.history["tokens"] += odds * size
            self.history["unasked"] = self.history.get("unasked", 0) + (1 - odds) * size
            if is_guess:
                self._wrong_guess((1 - odds) * size, requests[-1]["tier"])
        for unstored in waiting:
            self._our_call(unstored)
        # Credit any remaining saving to the last layer that changed the request.
        unexplained += self.bill["usd"] - sum(self.saved.values())
        changed = [name for name in LAYERS if self.saved[name]]
        if changed := ["context"] if any(each["left_out"] for each in requests) else changed:
            self.saved[changed[-1]] += unexplained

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

    def _wrong_guess(self, tokens: float, tier: str) -> None:
        """Each later call pays to carry these tokens. A cache is also paid to write them, once."""
        self.history["unwanted"] = self.history.get("unwanted", 0) + tokens
        if (rates := self._rates(tier)).caches(self.prompt + self.history["tokens"]):
            self.saved["prefetch"] -= tokens * (rates.fresh - rates.cached) / 1e6

    def _spared_call(self, upcoming: Request, output: float, trips: float) -> None:
        size = self.prompt + self.history["tokens"]
        self.saved["prefetch"] += trips * self._rates(upcoming["tier"]).call_usd(size, size, output)
        self._call(upcoming["tier"], output, trips, upcoming)

    def _our_call(self, ours: Request) -> None:
        rates, size = self._rates(ours["tier"]), ours["input_tokens"]
        per_token = rates.call_usd(size, size if ours["cached_tokens"] else 0) / max(size, 1)
        self.saved["prefetch"] -= per_token * self.history.get("unwanted", 0)
        if ours["caused_by"]:
            self.saved[ours["caused_by"]] -= ours["usd"]
            return
        self.saved["schemas"] += per_token * ours["held_back"]
        added = ours["left_out"] + ours["held_back"] - self.history.get("unasked", 0)
        self.history["tokens"] = size + added - self.prompt
        self._call(ours["tier"], ours["output_tokens"], 1, ours)

    def _call(self, tier: str, output: float, odds: float = 1, ours: Request | None = None) -> None:
        """Bill a call that the plain agent makes with these odds. `ours` is our nearest one."""
        rates, size, sent = (
            self._rates(tier),
            self.prompt + self.history["tokens"],
            self.history["sent"],
        )
        if ours and ours["was_missed"] and sent.get(tier, [0, 0])[1] != self.now:
            sent.pop(tier, None)  # the provider would have lost the plain agent's prefix too
        # Other conversations may have kept the tools and the policy cached.
        is_warm = ours["cached_tokens"] if ours else rates.warm > 0.5
        shared = self.prompt if is_warm and rates.caches(self.prompt) else 0
        cached = PromptCache(rates, sent).send([(tier, size)], self.now) or shared
        # If this call is not made, the next one writes its new tokens to the cache instead.
        unmade = (1 - odds) * size
        self.bill.update(
            input_tokens=odds * size,
            cached_tokens=max(cached - unmade, 0),
            output_tokens=odds * output,
            usd=rates.call_usd(size, cached, odds * output)
            - (1 - odds) * rates.call_usd(size, size),
        )

    def _rates(self, tier: str) -> Rates:
        rates = self.rates_of(tier)
        self.is_priced &= rates is not None
        return rates or Rates(0, 0, 0)


def _judged_by_use(after: Sequence[Message]) -> dict[str, float]:
    """A read that a domain's own code made has no learned odds. It counts as wanted if the model
    goes on to quote its result, which is the first of these messages."""
    own = (m for m in after if m["role"] == "assistant" and "by_code" not in m.get("meta", ()))
    written = "\n".join(map(words_of, own))
    values = _VALUE.findall(text_of(after[0])[:LONGEST_JUDGED]) if after else []
    is_used = any((text or figure) in written for text, figure in values)
    return {"odds": is_used, "trips": is_used}
