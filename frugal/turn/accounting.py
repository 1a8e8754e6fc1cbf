"""Writes a finished turn's record, and makes its report."""

from collections.abc import Sequence
from typing import Any

from frugal.cost.ledger import turns
from frugal.cost.meter import totals
from frugal.cost.savings import History, PlainAgent, Request
from frugal.graph.state import State
from frugal.kit import Kit
from frugal.messages import Message
from frugal.storage import transcript
from frugal.storage.database import put
from frugal.turn.run import Run


def account(
    state: State, run: Run, earlier: Sequence[Message], own: Sequence[Message]
) -> tuple[dict[str, Any], History]:
    """Record the turn, whose messages are `own`; `earlier` ones came since the turn before it.
    Gives its report, and the full-history estimate to carry forward."""
    session, kit, history = run.session, run.kit, state["memory"]["history"]
    turn, shop, payer = state["turn"], session.who.shop, session.payer
    plain = PlainAgent(history, kit.prompt_tokens(shop), kit.models.rates, payer.started)
    plain.read(earlier)
    _compare(plain, state, run, list(map(as_written, own)))
    report: dict[str, Any] = plain.report(payer.meter) | {
        "tier": state["route"]["tier"],
        "reason": state["route"]["reason"],
        "error": turn["error"],
        "thread_usd": totals(state["meter"])["usd"],
    }
    if report["full"]["usd"] is not None:
        report["saved"] |= _saved_by_routing(run.requests, kit)
    if turn["question"]:
        row = report | session.place | {"turn": turn["id"], "at": payer.started}
        has_arms = kit.settings.control_group > 0
        row["control"] = kit.settings.is_control(shop, session.thread) if has_arms else None
        row["start"] = turn["start"]
        row = {column.name: row[column.name] for column in turns.c}
        session.conversation.deferred.append(lambda connection: put(connection, turns, row))
    if run.requests:
        report["view"] = kit.engine(shop).explain(session.conversation.context)
    return report, plain.history


def as_written(message: Message) -> Message:
    """With its cards as text, since the plain agent's model would have to write them."""
    if message.get("meta", {}).get("cards"):
        return {"role": "assistant", "content": transcript.for_customer(message)}
    return message


def _compare(plain: PlainAgent, state: State, run: Run, own: Sequence[Message]) -> None:
    """Estimate this turn's cost for the plain agent, which resends the whole history."""
    tier, without = state["route"]["tier"], run.session.settings.without
    # A domain's side question goes to a model without the conversation.
    layer = {"lookup": "free", "cache": "cache"}.get(tier, "context")
    if run.requests:
        plain.follow(own, run.requests, [name for name, t in run.kit.tools.items() if t.read_only])
    elif tier == "none" or state["turn"]["confirmed"] or layer in without:
        plain.read(own)
    else:  # it is compared with the cheapest model that could have answered
        cheapest = "strong" if "routing" in without else "cheap"
        plain.answer(own, tier if layer == "context" else cheapest)
        paid = totals(run.session.payer.meter)["usd"] if layer == "context" else 0
        plain.saved[layer] = plain.bill["usd"] - (paid or 0)


def _saved_by_routing(requests: Sequence[Request], kit: Kit) -> dict[str, float]:
    """Reported apart from the other savings, since a cheaper model gives other answers."""
    strong, on_cheap = kit.models.rates("strong"), [r for r in requests if r["tier"] == "cheap"]
    if not (on_cheap and strong):
        return {}
    kept = (each for each in on_cheap if each["caused_by"] != "routing")
    otherwise = sum(
        strong.call_usd(r["input_tokens"], r["cached_tokens"], r["output_tokens"]) for r in kept
    )
    return {"routing": otherwise - sum(each["usd"] for each in on_cheap)}
