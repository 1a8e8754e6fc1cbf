"""A record of each turn: who answered and why, what it cost, and what each layer saved."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from app.core.llm.meter import totals
from app.core.messages import Message
from app.core.records import savings
from app.core.storage import metadata, replacing

if TYPE_CHECKING:
    from app.core.session import Session
    from app.core.state import State

turns = sa.Table(
    "frugal_turns",
    metadata,
    sa.Column("turn", sa.Text, primary_key=True),
    sa.Column("shop", sa.Text, nullable=False),
    sa.Column("thread", sa.Text, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("tier", sa.Text, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("model_calls", sa.Integer, nullable=False),
    sa.Column("input_tokens", sa.Integer, nullable=False),
    sa.Column("cached_tokens", sa.Integer, nullable=False),
    sa.Column("output_tokens", sa.Integer, nullable=False),
    sa.Column("usd", sa.Double),  # null where a price is unknown
    sa.Column("full", sa.JSON, nullable=False),  # estimate: input, cached and output tokens, usd
    sa.Column("saved", sa.JSON, nullable=False),  # estimate: dollars by layer
    sa.Column("error", sa.Text),
    sa.Index("frugal_turns_by_thread", "shop", "thread", "at"),
    info={"keeps_totals": True},
)


def account(
    connection: sa.Connection,
    state: "State",
    session: "Session",
    earlier: Sequence[Message],
    own: Sequence[Message],
) -> tuple[dict[str, Any], savings.History]:
    """Record the turn, whose messages are `own`; `earlier` ones came since the turn before it.
    Gives its report, and the full-history estimate to carry forward."""
    kit, turn, tier = session.kit, state["turn"], state["route"]["tier"]
    if tier == "none":
        earlier, own = [*earlier, *own], []  # no agent would have answered either
    # A turn that needed no model is compared with the cheapest that could have answered it.
    role = tier if kit.models.has(tier) else "cheap"
    prompt, rates = kit.prompt_tokens(session.who.shop), kit.models.rates(role)
    calls, history = savings.plain_calls(
        state["memory"]["history"], earlier, own, prompt, kit.models.model(role)
    )
    paid, full = totals(turn["meter"]), savings.bill(calls, rates)
    history["spent"] += full["usd"] or 0
    report = paid | {
        "tier": tier,
        "reason": state["route"]["reason"],
        "error": turn["error"],
        "full": full,
        "saved": savings.by_layer(calls, paid, tier, rates, kit.models.rates("strong")),
        "thread_usd": totals(state["meter"])["usd"],
        "thread_full_usd": history["spent"],
    }
    if turn["question"]:
        row = {**report, **session.place, "turn": turn["id"], "at": turn["started"]}
        connection.execute(replacing(turns), row)
    if "context" in state:
        report["view"] = kit.engine(session.who.shop).explain(state["context"])
    return report, history
