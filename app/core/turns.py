"""A record of each turn: who answered and why, what it cost, and what each layer saved."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from app.core import savings
from app.core.llm.meter import totals
from app.core.messages import Message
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
# What the model last saw of each thread, for the staff's inspector.
views = sa.Table(
    "frugal_views",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("thread", sa.Text, primary_key=True),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("explained", sa.JSON, nullable=False),
)


def account(
    connection: sa.Connection, state: "State", session: "Session", unseen: Sequence[Message]
) -> tuple[dict[str, Any], savings.History]:
    """Record the turn. Gives its report, and the full-history estimate to carry forward."""
    kit, turn, route = session.kit, state["turn"], state["route"]
    paid, begins = totals(turn["meter"]), max(0, turn["start"] - state["memory"]["shown"])
    if not turn["question"]:
        begins = len(unseen)  # staff's doing: no agent would have been called
    # A turn that needed no model is compared with the cheapest that could have answered it.
    tier = route["tier"] if route["tier"] not in ("lookup", "cache", "none") else "cheap"
    history, full, saved = savings.compare(
        state["memory"]["history"],
        unseen[:begins],
        unseen[begins:] if route["tier"] != "none" else [],
        kit.prompt_tokens(session.who.shop),
        paid,
        route["tier"],
        kit.models.rates(tier),
        kit.models.rates("strong"),
    )
    outcome = {"tier": route["tier"], "reason": route["reason"], "error": turn["error"]}
    report = {**outcome, **paid, "full": full, "saved": saved}
    if turn["question"]:
        row = {**report, **session.place, "turn": turn["id"], "at": turn["started"]}
        connection.execute(replacing(turns), row)
    if turn["steps"]:
        engine, context = kit.engine(session.who.shop), state["context"]
        view = {"request": engine.request(context), "explained": engine.explain(context)}
        connection.execute(replacing(views), session.place | view)
        report["view"] = view["explained"]
    return report | {
        "thread_usd": totals(state["meter"])["usd"],
        "thread_full_usd": history["spent"],
    }, history
