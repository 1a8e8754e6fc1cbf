"""Customers' ratings of answers, up or down."""

import time

import sqlalchemy as sa

from frugal.storage.database import declare, put, text_key

ratings = declare(
    "frugal_ratings",
    *text_key("shop", "thread"),
    sa.Column("message", sa.Text, primary_key=True),  # the reply's id
    sa.Column("up", sa.Boolean, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
)


def rate(connection: sa.Connection, shop: str, thread: str, message: str, up: bool | None) -> None:
    """None takes a rating back."""
    key = {"shop": shop, "thread": thread, "message": message}
    if up is None:
        connection.execute(ratings.delete().filter_by(**key))
    else:
        put(connection, ratings, key | {"up": up, "at": time.time()})


def of_thread(connection: sa.Connection, shop: str, thread: str) -> dict[str, bool]:
    rows = connection.execute(ratings.select().filter_by(shop=shop, thread=thread))
    return {row.message: row.up for row in rows}
