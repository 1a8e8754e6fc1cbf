"""Our overhead beside create_agent's with SummarizationMiddleware, at zero model latency."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, cycle, islice, pairwise
from pathlib import Path
from statistics import mean

from bench.contenders import OURS, SUMMARISING, Contender, enter
from bench.traffic import Row, Traffic, sales

Thread = tuple[str, str, list[Row]]  # its customer, its name and its turns
Found = dict[str | int, Sequence[float]]  # ours, then the peer's

PROBE_TURNS, PROBES = 20, 5
NOTE = "Both use one SQLite saver. The stand-in's own CPU is taken off both."


def run(data: Path | None) -> Iterator[tuple[str, list[Row]]]:
    traffics = sales(data)
    targets, growth = compare(traffics[0], traffics[-1])
    yield f"Speed. {NOTE}", targets
    yield "Growth of one thread", growth


def compare(
    short: Traffic, long: Traffic, length: int = 1000, at_once: int = 100
) -> tuple[list[Row], list[Row]]:
    found = asyncio.run(_day(short, at_once)) | asyncio.run(_thread(long, length))
    tenth, some = length // 10, length * 3 // 10
    targets = [
        {"case": case, "ours": ours, "best_peer": peer, "peer": SUMMARISING}
        | {"ratio": ours / peer, "target": target}
        for case, (ours, peer), target in [
            (f"CPU seconds a turn, {short.name}", found["day"], 0.5),
            (f"CPU seconds a turn at turn {length}", found["late"], 0.5),
            (f"bytes stored after {some} turns", found[some], 0.25),
            (f"seconds a turn, {at_once} threads at once", found["crowd"], 0.5),
        ]
    ]
    growth = [
        {"case": case, OURS: end[0] / start[0], SUMMARISING: end[1] / start[1], "target": most}
        for case, end, start, most in [
            (f"CPU at turn {length} over turn 10", found["late"], found["early"], 1.25),
            (f"bytes at turn {length} over turn {tenth}", found[length], found[tenth], 11),
        ]
    ]
    return targets, growth


async def race(
    both: Sequence[Contender],
    rounds: Sequence[Sequence[Thread]],
    clock: Callable[[], float] = time.process_time,
) -> list[float]:
    """Each one's seconds a turn. A round's threads run at once. The contenders play each round
    back to back, so that a busy spell of the machine falls on both."""

    async def talk(contender: Contender, customer: str, thread: str, turns: list[Row]) -> None:
        for turn in turns:
            await contender.turn(turn["text"], customer, thread)

    spent = [0.0 for _ in both]
    for threads in rounds:
        for at, contender in enumerate(both):
            start = clock() - contender.provider_cpu
            await asyncio.gather(*(talk(contender, *each) for each in threads))
            spent[at] += clock() - contender.provider_cpu - start
    return [each / sum(len(turns) for threads in rounds for *_, turns in threads) for each in spent]


async def _day(traffic: Traffic, at_once: int) -> Found:
    day = [(customer, customer, turns) for customer, turns in traffic.threads.items()]
    # An order is refunded only once, so the threads that repeat a customer leave that out.
    warm, *crowd = [
        (customer, f"crowd{number}", _without(turns, "refund"))
        for number, (customer, _, turns) in enumerate(islice(cycle(day), at_once + 1))
    ]
    async with enter(OURS, traffic) as ours, enter(SUMMARISING, traffic) as peer:
        await race([ours, peer], [[warm]])  # imports and indexes are loaded once
        steps = range(max(len(turns) for *_, turns in crowd))
        waves = [
            [(who, name, turns[at : at + 3]) for who, name, turns in crowd] for at in steps[::3]
        ]
        return {
            "crowd": await race([ours, peer], waves, time.perf_counter),
            "day": await race([ours, peer], [[each] for each in day]),
        }


async def _thread(traffic: Traffic, length: int) -> Found:
    """Turns differ in cost, so the same few are timed at a thread's start and at its end."""
    customer, first = next(iter(traffic.threads.items()))
    probe = _without(first, "refund")[: min(PROBE_TURNS, length // 10)]
    filler = _without(chain(*traffic.threads.values()), "order", "refund")
    turns, found = chain(probe, cycle(filler)), Found()
    async with enter(OURS, traffic) as ours, enter(SUMMARISING, traffic) as peer:
        both = ours, peer
        await race(both, [[(customer, "warm", probe)]])
        empty = [_bytes(each) for each in both]
        for start, stop in pairwise([0, length // 10, length * 3 // 10, length]):
            await race(both, [[(customer, "long", list(islice(turns, stop - start)))]])
            found[stop] = [_bytes(each) - size for each, size in zip(both, empty, strict=True)]
        threads = (thread for number in range(PROBES) for thread in ("long", f"new{number}"))
        timed = [await race(both, [[(customer, thread, probe)]]) for thread in threads]
    for key, some in ("late", timed[::2]), ("early", timed[1::2]):
        found[key] = [mean(each) for each in zip(*some, strict=True)]
    return found


def _without(turns: Iterable[Row], *kinds: str) -> list[Row]:
    return [turn for turn in turns if turn["kind"] not in kinds]


def _bytes(contender: Contender) -> int:
    """Pages in use in every database, those still in a write-ahead log included."""
    used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, "
    used += "pragma_freelist_count, pragma_page_size"
    total = 0
    for file in contender.kit.settings.home.glob("*.db"):
        with closing(sqlite3.connect(file)) as connection:
            total += connection.execute(used).fetchone()[0]
    return total
