"""Our overhead beside create_agent's with SummarizationMiddleware, at zero model latency."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

from bench.contenders import OURS, SUMMARISING, Contender, enter
from bench.traffic import Row, Traffic, sales

PROBE_TURNS, PROBES = 20, 3
NOTE = "Both use one SQLite saver. The stand-in's own CPU is taken off both."


def run(data: Path | None) -> Iterator[tuple[str, list[Row]]]:
    short, *_, long = sales(data) * 2
    targets, growth = compare(short, long)
    yield f"Speed. {NOTE}", targets
    yield "Growth of one thread", growth


def compare(
    short: Traffic, long: Traffic, length: int = 1000, at_once: int = 100
) -> tuple[list[Row], list[Row]]:
    tenth, early = length // 10, length * 3 // 10
    found = {
        name: asyncio.run(_day(name, short, at_once)) | asyncio.run(_thread(name, long, length))
        for name in (OURS, SUMMARISING)
    }
    cases = [
        (f"CPU seconds a turn, {short.name}", "day", 0.5),
        (f"CPU seconds a turn at turn {length}", "late", 0.5),
        (f"bytes stored after {early} turns", early, 0.25),
        (f"seconds a turn, {at_once} threads at once", "crowd", 0.5),
    ]
    targets = [
        {"case": case, "ours": ours, "best_peer": peer, "peer": SUMMARISING}
        | {"ratio": ours / peer, "target": target}
        for case, key, target in cases
        for ours, peer in [(found[OURS][key], found[SUMMARISING][key])]
    ]
    growth = [
        {"case": case, "target": most} | {name: got[a] / got[b] for name, got in found.items()}
        for case, a, b, most in [
            (f"CPU at turn {length} over turn 10", "late", "early", 1.25),
            (f"bytes at turn {length} over turn {tenth}", length, tenth, 11),
        ]
    ]
    return targets, growth


async def seconds_a_turn(
    contender: Contender,
    threads: list[tuple[str, str, list[Row]]],
    clock: Callable[[], float] = time.process_time,
    *,
    at_once: bool = False,
) -> float:
    async def talk(customer: str, thread: str, turns: list[Row]) -> None:
        for turn in turns:
            await contender.turn(turn["text"], customer, thread)

    start = clock() - contender.provider_cpu
    for group in [threads] if at_once else [[each] for each in threads]:
        await asyncio.gather(*(talk(*each) for each in group))
    return (clock() - contender.provider_cpu - start) / sum(len(each[2]) for each in threads)


async def _day(name: str, traffic: Traffic, at_once: int) -> dict[object, float]:
    day = [(customer, customer, turns) for customer, turns in traffic.threads.items()]
    # An order is refunded only once, so the threads that repeat a customer leave that out.
    crowd = [
        (customer, f"crowd{number}", [turn for turn in turns if turn["kind"] != "refund"])
        for number, (customer, _, turns) in enumerate(islice(cycle(day), at_once + 1))
    ]
    async with enter(name, traffic) as contender:
        await seconds_a_turn(contender, crowd[:1])  # imports and indexes are loaded once
        return {
            "crowd": await seconds_a_turn(contender, crowd[1:], time.perf_counter, at_once=True),
            "day": await seconds_a_turn(contender, day),
        }


async def _thread(name: str, traffic: Traffic, length: int) -> dict[object, float]:
    """Turns differ in cost, so the same few are timed at a thread's start and at its end."""
    customer, first = next(iter(traffic.threads.items()))
    probe = [turn for turn in first if turn["kind"] != "refund"][: min(PROBE_TURNS, length // 10)]
    browsing = (turn for turns in traffic.threads.values() for turn in turns)
    filler = cycle([turn for turn in browsing if turn["kind"] not in ("order", "refund")])
    found: dict[object, float] = {"early": 0, "late": 0}
    async with enter(name, traffic) as contender:
        await seconds_a_turn(contender, [(customer, "warm", probe)])
        empty, turns = _bytes(contender), [*probe, *islice(filler, length - len(probe))]
        done = 0
        for stop in length // 10, length * 3 // 10, length:
            await seconds_a_turn(contender, [(customer, "long", turns[done:stop])])
            found[stop], done = _bytes(contender) - empty, stop
        for number in range(PROBES):
            for key, thread in ("late", "long"), ("early", f"new{number}"):
                found[key] += await seconds_a_turn(contender, [(customer, thread, probe)]) / PROBES
    return found


def _bytes(contender: Contender) -> int:
    """Pages in use in every database, those still in a write-ahead log included."""
    used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, "
    used += "pragma_freelist_count, pragma_page_size"
    total = 0
    for file in contender.kit.settings.home.glob("*.db"):
        with closing(sqlite3.connect(file)) as connection:
            total += connection.execute(used).fetchone()[0]
    return total
