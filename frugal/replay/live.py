"""Ask a real model whether it does the same with the small request as with the full one."""

import json
import random
from functools import partial
from typing import Any

from frugal.context import tokens
from frugal.context.recall import recall
from frugal.errors import ToolError
from frugal.evals.runner import Asker, Runner
from frugal.messages import Message, ToolCall, calls_in, text_of
from frugal.models.errors import OverBudget
from frugal.replay.steps import Known, Replay, Step
from frugal.settings import Settings
from frugal.testing import StandIn

MAX_RECALLS = 3


class Live:
    def __init__(self, settings: Settings, runner: Runner, size: int, tier: str) -> None:
        self.asker = Asker(settings, runner, "replay", StandIn)
        self.size, self.tier = size, tier
        self.asker.models.model(tier)  # fails now for an unknown role, not after the replay
        self.picks: list[tuple[float, Replay, Step]] = []  # those that drew the lowest lots
        self.lots = random.Random(0)

    def offer(self, replay: Replay, step: Step) -> None:
        """Keep an even sample of the steps, however many there turn out to be."""
        if step.request != replay.messages[: step.at] or self.tier != "strong":
            self.picks = sorted([*self.picks, (self.lots.random(), replay, step)])[: self.size]

    def likely_usd(self) -> float:
        """With no cache discount, and replies as long as the recorded ones."""
        usd, rates = 0.0, self.asker.rates
        for _, replay, step in self.picks:
            output = tokens.message_tokens(replay.messages[step.at])
            length = replay.setup.settings.summary_tokens * step.folds
            usd += 2 * rates["strong"].usd(step.before, 0, output)
            usd += rates[self.tier].usd(step.after, 0, output)
            usd += rates["summary"].usd(step.before * bool(length), 0, length)
        return usd

    async def run(self) -> dict[str, Any]:
        jobs = [
            (f"{replay.id}, step {step.at}", partial(self._compare, replay, step.at))
            for _, replay, step in self.picks
        ]
        steps = await self.asker.run(jobs, self.likely_usd())
        agreed = {name: sum(step[name] for step in steps) for name in (steps[0] if steps else ())}
        return {
            "steps": len(steps),
            **{f"{name}_pct": round(100 * count / len(steps), 1) for name, count in agreed.items()},
            "usd": self.asker.runner.spent,
            "stopped": self.asker.runner.stopped,
            "stand_in": self.asker.models.is_stand_in,
        }

    async def _compare(self, replay: Replay, at: int) -> dict[str, bool]:
        history = replay.messages[:at]
        full = await self.asker.ask("strong", history, replay.recorded_tools)
        again = await self.asker.ask("strong", history, replay.recorded_tools)
        small = await self._small(replay, at)
        known, agree = Known(replay.engine.marks), {}
        for message in history:
            known.add(message)
        for name, other in ("full", again), ("compressed", small):
            agree[f"{name}_calls"] = _calls(other) == _calls(full)
            agree[f"{name}_values"] = known.cited(other) == known.cited(full)
        return agree

    async def _small(self, replay: Replay, at: int) -> Message:
        """As the graph would run the step: with real summaries, and with recall answered."""
        refused: list[OverBudget] = []

        async def summarise(request: list[Message]) -> str:
            try:
                return text_of(await self.asker.ask("summary", request, []))
            except OverBudget as error:  # the engine would carry on without a summary
                refused.append(error)
                raise

        async for step in replay.steps(summarise):
            if refused:
                raise refused[0]
            if step.at == at:
                break
        request, transcript = step.request, replay.messages[replay.start : at]
        for _ in range(MAX_RECALLS + 1):
            reply = await self.asker.ask(self.tier, request, replay.tools)
            if {call.tool for call in calls_in(reply)} != {"recall"}:
                break
            request = [*request, reply, *(_recalled(transcript, c) for c in calls_in(reply))]
        return reply


def _calls(reply: Message) -> list[tuple[str, dict[str, Any]]]:
    """Without their ids and their order."""
    found = [(call.tool, call.arguments) for call in calls_in(reply)]
    return sorted(found, key=lambda call: json.dumps(call, sort_keys=True))


def _recalled(transcript: list[Message], call: ToolCall) -> Message:
    try:
        content = recall(transcript, **call.arguments)
    except ToolError as error:
        content = str(error)
    return {"role": "tool", "tool_call_id": call.id, "content": content}
