"""What instances share through the database: the rate limit and locks."""

import asyncio
import time
from contextlib import closing

from frugal.storage import limits as rate
from frugal.storage.database import Database
from frugal.storage.locks import hold


async def test_the_rate_is_counted_for_each_owner_and_each_period(any_db, monkeypatch):
    async def wait_of(owner):
        try:
            limits = [rate.Limit("all", 5, rate.DAY), rate.Limit(owner, 3, rate.MINUTE)]
            await any_db.run(rate.count, limits)
        except rate.OverLimit as refusal:
            return refusal.args[1]
        return 0

    waits = await asyncio.gather(*(wait_of("a") for _ in range(5)))
    assert waits.count(0) == 3
    assert await wait_of("b") == 0  # the refused ones did not use up the shared limit
    later = time.time() + max(waits)
    monkeypatch.setattr(time, "time", lambda: later)
    assert await wait_of("a") == 0
    assert await wait_of("c") > rate.HOUR


async def test_a_lock_has_one_holder_and_outlives_none(any_db, any_settings):
    await any_db.run(lambda connection: None)
    inside, entered = [], asyncio.Event()

    async def use(db, seconds=0.01):
        async with hold(db, "name"):
            inside.append(db)
            entered.set()
            try:
                await asyncio.sleep(seconds)
                assert len(inside) == 1
            finally:
                inside.pop()

    with closing(Database(any_settings.database)) as other:
        holder = asyncio.create_task(use(any_db, 60))
        await entered.wait()
        waiter = asyncio.create_task(use(other))
        rest = asyncio.gather(*(use(db) for db in (any_db, any_db, other, other)))
        await asyncio.sleep(0.05)
        waiter.cancel()
        holder.cancel()
        await asyncio.wait_for(rest, 20)

    if not any_db.is_sqlite:  # as a restart of the database would
        others = "FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle'"
        with any_db.begin() as connection:
            connection.exec_driver_sql(f"SELECT pg_terminate_backend(pid, 5000) {others}")
        await asyncio.wait_for(use(any_db), 20)
