"""Delete conversations, with all that derives from them: on request, or once they are idle."""

import time
from collections.abc import Awaitable, Callable, Sequence

import sqlalchemy as sa

from frugal.actions import actions, gate
from frugal.conversations import threads
from frugal.cost import budget, requests  # noqa: F401  (their tables keep totals)
from frugal.settings import Settings
from frugal.storage import transcript
from frugal.storage.database import Database, metadata
from frugal.storage.limits import DAY

THREADS_AT_ONCE = 500

DeleteCheckpoints = Callable[[str, Sequence[str]], Awaitable[None]]  # of a shop's threads


async def erase(
    db: Database, shop: str, names: Sequence[str], delete_checkpoints: DeleteCheckpoints
) -> None:
    """Delete these threads of a shop, and leave no trace of them in SQLite's files."""
    for start in range(0, len(names), THREADS_AT_ONCE):
        some = names[start : start + THREADS_AT_ONCE]
        # Checkpoints go first, so that a retry still finds the threads if this is cut short.
        # They go again last, as a turn may have ended in between.
        await delete_checkpoints(shop, some)
        await db.run(_delete_rows, shop, some)
        await delete_checkpoints(shop, some)
    if names and db.is_sqlite:  # its search index and its log still hold what was deleted
        await db.run(_merge_search_index)
        empty_log = "PRAGMA wal_checkpoint(TRUNCATE)"
        await db.run(lambda connection: connection.exec_driver_sql(empty_log).close())


async def expire(
    db: Database,
    settings: Settings,
    delete_checkpoints: DeleteCheckpoints,
    is_ours: Callable[[str, str], Awaitable[bool]] | None = None,
) -> dict[str, int]:
    """Delete the threads idle for longer than their shop's `keep_days`, and give how many went, by
    shop. A terminal and a server may share the database, each with checkpoints of its own, so
    `is_ours(shop, thread)` leaves the other's threads to it."""
    await db.run(gate.drop_old_payments)
    counts = {}
    for shop, table in settings.shops.items():
        if table.keep_days is None:
            continue
        counts[shop], after, before = 0, "", time.time() - table.keep_days * DAY
        while names := await db.run(_idle, shop, before, after):
            ours = [name for name in names if not is_ours or await is_ours(shop, name)]
            await erase(db, shop, ours, delete_checkpoints)
            counts[shop], after = counts[shop] + len(ours), names[-1]
    return counts


def _idle(connection: sa.Connection, shop: str, before: float, after: str) -> list[str]:
    """The next few by name, less those that wait for staff."""
    column = transcript.threads.c
    waits = threads.IS_HANDED_OFF | threads.has_actions(actions.UNDER_WAY)
    is_idle = column.updated < before, ~waits
    query = sa.select(column.thread).where(column.shop == shop, column.thread > after, *is_idle)
    return list(connection.scalars(query.order_by(column.thread).limit(THREADS_AT_ONCE)))


def _merge_search_index(connection: sa.Connection) -> None:
    if sa.inspect(connection).has_table(index := "frugal_search_index"):
        connection.exec_driver_sql(f"INSERT INTO {index}({index}) VALUES ('optimize')")


def _delete_rows(connection: sa.Connection, shop: str, names: Sequence[str]) -> None:
    """From every table that names a thread. One marked `keeps_totals` only has it blanked, and
    its `personal` columns emptied."""
    gate.keep_payments(connection, shop, names)
    # Read from the database, so that the tables of a domain that is not loaded are covered too.
    stored = sa.MetaData()
    stored.reflect(connection, only=lambda name, _: name.startswith("frugal_"))
    # The thread's own row goes first: a turn in flight can add no message without it.
    for name in sorted(stored.tables, key=lambda name: name != transcript.threads.name):
        table = stored.tables[name]
        if {"shop", "thread"} <= set(table.c.keys()):
            info = metadata.tables.get(name, table).info
            blank = dict.fromkeys(info.get("personal", ())) | {"thread": ""}
            change = table.update().values(blank) if info.get("keeps_totals") else table.delete()
            connection.execute(change.where(table.c.shop == shop, table.c.thread.in_(names)))
    requests.drop_unused_heads(connection, shop)
