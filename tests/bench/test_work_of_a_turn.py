"""What a sale day's turn asks of the database and the checkpointer. Counts, unlike times, are the
same on every machine, so these hold the figures of docs/benchmarks.md."""

from collections import Counter

import sqlalchemy as sa

from bench.contenders import CHAT, GRAPH, enter
from bench.traffic import sale_day

DAY = sale_day(5, 12)


async def play(contender, threads):
    """Gives the number of the customers' messages: a refund takes a second one, to confirm it."""
    turns = [(turn, name) for name in threads for turn in DAY[name]]
    for turn, name in turns:
        await contender.play(turn, name, name)
    return len(turns) + sum(turn.kind == "refund" for turn, _ in turns)


async def test_a_mean_turn_takes_few_transactions_and_statements():
    first, *others = DAY
    async with enter(CHAT, DAY) as contender:
        await play(contender, [first])  # which loads the index and the prices
        counts, engine = Counter(), contender.kit.db.engine
        for event in "begin", "before_cursor_execute":
            sa.event.listen(engine, event, lambda *_, event=event: counts.update([event]))
        messages = await play(contender, others)
    assert 2 <= counts["begin"] / messages <= 6
    assert counts["before_cursor_execute"] / messages <= 26


async def test_a_checkpoint_is_small():
    async with enter(GRAPH, DAY, durability="async") as contender:
        messages = await play(contender, list(DAY)[:2])
        file = contender.kit.settings.home / "checkpoints.db"
        sizes = "SELECT count(*), avg(length(checkpoint)), max(length(checkpoint)) FROM checkpoints"
        with sa.create_engine(f"sqlite:///{file}", poolclass=sa.NullPool).connect() as connection:
            checkpoints, mean, largest = connection.exec_driver_sql(sizes).one()
    assert checkpoints / messages <= 13
    assert mean <= 5000 and largest <= 8000
