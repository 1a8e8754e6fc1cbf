"""A record of each turn: who answered and why, what it cost, and what each layer saved."""

import sqlalchemy as sa

from frugal.storage.database import declare, text_key, texts

turns = declare(
    "frugal_turns",
    *text_key("turn"),
    *texts("shop", "thread"),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("start", sa.Integer),  # the position of its first message in the transcript
    sa.Column("control", sa.Boolean),  # its arm; null while there is no control group
    *texts("tier", "reason"),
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
