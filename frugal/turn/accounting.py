"""Writes a finished turn's record, and makes its report."""

from collections.abc import Sequence
from typing import Any

from frugal.context.tokens import schema_tokens
from frugal.cost import savings
from frugal.cost.control import in_control_group
from frugal.cost.meter import PICO, Meter, totals
from frugal.cost.savings import History, Model, PlainAgent, Request
from frugal.cost.turns import turns
from frugal.graph.state import State
from frugal.kit import Kit
from frugal.learning.schemas import LOAD_TOOLS
from frugal.messages import Message
from frugal.session import Session
from frugal.storage.database import put
from frugal.turn.run import Run

# Tool calls and side calls that exist only because of a layer, and so count against its saving.
LAYER_OF_TOOL = {"recall": "context", LOAD_TOOLS: "schemas"}
LAYER_OF_PURPOSE = {"summary": "context", "cache": "cache"}


def note_request(
    session: Session,
    kit: Kit,
    before: Meter,
    offered: Sequence[dict[str, Any]],
    reply: Message,
    *,
    passed_up: bool,
) -> Request:
    """The model call that the `agent` node has just made, with what the layers left out of it.
    `before` is the turn's meter before the call."""
    engine, earlier = kit.engine(session.who.shop), totals(before)
    paid = {name: now and now - earlier[name] for name, now in totals(session.payer.meter).items()}
    view, attempts = engine.explain(session.conversation.context), max(paid["model_calls"], 1)
    layers = {LAYER_OF_TOOL.get(call["function"]["name"]) for call in reply.get("tool_calls") or ()}
    return Request(
        tier=session.payer.tier,
        input_tokens=paid["input_tokens"] // attempts,
        cached_tokens=paid["cached_tokens"] // attempts,
        output_tokens=paid["output_tokens"] // attempts,
        usd=paid["usd"] and paid["usd"] / attempts,
        left_out=view["raw_tokens"] - view["tokens"],
        held_back=0 if offered == engine.tools else engine.tool_tokens - schema_tokens(offered),
        folds=view["folds"],
        caused_by="routing" if passed_up else layers.pop() if len(layers) == 1 else None,
    )


def account(
    state: State,
    run: Run,
    earlier: Sequence[Message],
    own: Sequence[Message],
) -> tuple[dict[str, Any], History]:
    """Record the turn, whose messages are `own`; `earlier` ones came since the turn before it.
    Gives its report, and the full-history estimate to carry forward."""
    session, kit = run.session, run.kit
    turn, shop, payer = state["turn"], session.who.shop, session.payer
    plain = plain_agent(kit, shop, state["memory"]["history"], payer.started)
    plain.read(earlier)
    paid, saved = totals(payer.meter), _compare(plain, state, run, own)
    full: dict[str, Any] = {name: round(count) for name, count in plain.bill.items()}
    if not any(saved.values()):
        full = {name: paid[name] for name in full}
    if plain.is_priced and paid["usd"] is not None:
        full["usd"] = paid["usd"] + sum(saved.values())
        saved |= _saved_by_routing(run.requests, kit)
    else:
        full["usd"], saved = None, {}
    plain.history["spent"] += full["usd"] or 0

    report = paid | {
        "tier": state["route"]["tier"],
        "reason": state["route"]["reason"],
        "error": turn["error"],
        "full": full,
        "saved": saved,
        "thread_usd": totals(state["meter"])["usd"],
        "thread_full_usd": plain.history["spent"],
    }
    if turn["question"]:
        row = report | session.place | {"turn": turn["id"], "at": payer.started}
        share = kit.settings.control_group
        row["control"] = in_control_group(shop, session.thread, share) if share else None
        row["start"] = turn["start"]
        row = {column.name: row[column.name] for column in turns.c}
        session.conversation.deferred.append(lambda connection: put(connection, turns, row))
    if run.requests:
        report["view"] = kit.engine(shop).explain(session.conversation.context)
    return report, plain.history


def plain_agent(kit: Kit, shop: str, history: History, now: float) -> PlainAgent:
    def model_of(tier: str) -> Model:
        return Model(kit.models.model(tier), kit.models.rates(tier))

    return PlainAgent(history, kit.prompt_tokens(shop), model_of, now)


def _compare(plain: PlainAgent, state: State, run: Run, own: Sequence[Message]) -> dict[str, float]:
    """Take the plain agent through the turn. Gives the dollars that each layer saved."""
    turn, tier, without = state["turn"], state["route"]["tier"], run.session.settings.without
    side_calls = _side_calls(run.session.payer.meter)
    if requests := run.requests:
        plain.follow(own, requests)
        saved = dict(plain.saved)
        if any(each["left_out"] for each in requests):
            saved.setdefault("context", 0)
        # What is not priced directly is the doing of the last layer that did anything.
        if last := next((name for name in reversed(savings.LAYERS) if name in saved), None):
            ours = sum(each["usd"] or 0 for each in requests if each["caused_by"] != "routing")
            saved[last] += plain.bill["usd"] - ours - sum(saved.values())
        return saved | {name: saved.get(name, 0) - usd for name, usd in side_calls.items()}

    # A domain's side question goes to a model without the conversation.
    layer = {"lookup": "free", "cache": "cache"}.get(tier, "context")
    if tier == "none" or turn["confirmed"] or layer in without:
        plain.read(own)
        return {name: -usd for name, usd in side_calls.items()}
    # It is compared with the cheapest model that could have answered.
    cheapest = "strong" if "routing" in without else "cheap"
    plain.answer(own, tier if layer == "context" else cheapest)
    return {layer: plain.bill["usd"] - (totals(run.session.payer.meter)["usd"] or 0)}


def _side_calls(meter: Meter) -> dict[str, float]:
    """Dollars by layer."""
    spent: dict[str, float] = {}
    for purposes in meter.values():
        for purpose, line in purposes.items():
            if layer := LAYER_OF_PURPOSE.get(purpose):
                spent[layer] = spent.get(layer, 0) + line["picodollars"] / PICO
    return spent


def _saved_by_routing(requests: Sequence[Request], kit: Kit) -> dict[str, float]:
    """A cheaper model gives other answers, so this stands outside the comparison."""
    strong, cheap = kit.models.rates("strong"), kit.models.rates("cheap")
    on_cheap = [each for each in requests if each["tier"] == "cheap"]
    if not (on_cheap and strong and cheap):
        return {}
    kept = (each for each in on_cheap if each["caused_by"] != "routing")
    otherwise = sum(savings.repriced(each, strong) for each in kept)
    return {"routing": otherwise - sum(savings.repriced(each, cheap) for each in on_cheap)}
