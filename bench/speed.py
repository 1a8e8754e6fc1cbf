"""Our own CPU, storage and the customer's wait, beside `create_agent`'s."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from statistics import mean
from typing import NamedTuple

from langgraph.types import Durability

from bench.contenders import CHAT, GRAPH, Contender, Peer, enter
from bench.traffic import Row, Traffic, Turn, sale_day

Entrant = tuple[str | Peer, Durability]  # "async" is LangGraph's default durability


class Match(NamedTuple):
    """One of ours, its peer at the same durability, and the ratios that it aims for."""

    who: str | Peer
    peer: Peer
    durability: Durability
    cpu: float
    storage: float

    @property
    def entrants(self) -> tuple[Entrant, Entrant]:
        return (self.who, self.durability), (self.peer, self.durability)


SUMMARISING = Peer("summarization", trigger=4000)
MATCHES = [
    Match(CHAT, SUMMARISING, "exit", cpu=2, storage=0.25),
    Match(GRAPH, SUMMARISING, "exit", cpu=2, storage=1),
    Match(GRAPH, SUMMARISING, "async", cpu=2, storage=1),
    # Both of these keep `messages` whole.
    Match(Peer("FrugalMiddleware"), Peer(), "exit", cpu=1.5, storage=1.05),
]
PROBE_TURNS, PROBES = 11, 5
WARM_UP = 2  # threads, one in each language, which load imports, indexes and the identifier
MODEL_SECONDS = 0.8  # of each call, when the customer's wait is measured

Figures = dict[Entrant, float]


def run(threads: int = 10, length: int = 300) -> Iterator[tuple[str, list[Row]]]:
    day = asyncio.run(_day(sale_day(threads + WARM_UP, 12)))
    stored, early, late = asyncio.run(_long_thread(sale_day(1, length + 1)))
    waits = asyncio.run(_waits(sale_day(threads, 12)))
    rows = [
        *(_row("CPU ms a turn", each, day, each.cpu) for each in MATCHES),
        *(_row(f"CPU ms after {length} turns", each, late, each.cpu) for each in MATCHES),
        *(_row(f"MB after {length} turns", each, stored, each.storage) for each in MATCHES),
        _row(f"Seconds' wait at {MODEL_SECONDS} s a call", MATCHES[0], waits, 1),
    ]
    yield "On SQLite. The provider's CPU is taken off both.", rows
    growth = [{"who": f"{key[0]}, {key[1]}", "ratio": late[key] / early[key]} for key in late]
    yield f"CPU a turn after {length} turns, over that in a new thread", growth


def _row(case: str, match: Match, figures: Figures, target: float) -> Row:
    ours, peer = (figures[each] for each in match.entrants)
    names = {"case": f"{case}: {match.who}, {match.durability}", "peer": str(match.peer)}
    return names | {"ours": ours, "best_peer": peer, "ratio": ours / peer, "target": target}


@asynccontextmanager
async def _everyone(
    traffic: Traffic, matches: Sequence[Match]
) -> AsyncIterator[dict[Entrant, Contender]]:
    async with AsyncExitStack() as stack:
        yield {
            (who, durability): await stack.enter_async_context(
                enter(who, traffic, durability=durability)
            )
            for who, durability in dict.fromkeys(e for each in matches for e in each.entrants)
        }


async def _cpu_ms(
    everyone: dict[Entrant, Contender], turns: Sequence[Turn], customer: str, thread: str
) -> Figures:
    """Each one's CPU a turn. They play back to back, so that a busy spell falls on all."""
    spent = Figures()
    for key, contender in everyone.items():
        start = time.process_time() - contender.provider_cpu
        for turn in turns:
            await contender.play(turn, customer, thread)
        spent[key] = 1000 * (time.process_time() - contender.provider_cpu - start) / len(turns)
    return spent


async def _day(traffic: Traffic) -> Figures:
    async with _everyone(traffic, MATCHES) as everyone:
        timed = [await _cpu_ms(everyone, turns, name, name) for name, turns in traffic.items()]
    return _means(timed[WARM_UP:])


async def _long_thread(traffic: Traffic) -> tuple[Figures, Figures, Figures]:
    """Megabytes stored, and CPU for the same few turns in a new thread and at the end of this."""
    [(customer, (*turns, _refund))] = traffic.items()
    probe, early, late = turns[:PROBE_TURNS], [], []
    async with _everyone(traffic, MATCHES) as everyone:
        await _cpu_ms(everyone, probe, customer, "warm")
        empty = {key: megabytes(each) for key, each in everyone.items()}
        await _cpu_ms(everyone, turns, customer, "long")
        stored = {key: megabytes(each) - empty[key] for key, each in everyone.items()}
        for number in range(PROBES):
            early.append(await _cpu_ms(everyone, probe, customer, f"new{number}"))
            late.append(await _cpu_ms(everyone, probe, customer, "long"))
    return stored, _means(early), _means(late)


async def _waits(traffic: Traffic) -> Figures:
    """The mean time from a message to the end of its turn. A refund's includes its confirmation."""

    async def chat(contender: Contender, name: str) -> float:
        start = time.perf_counter()
        for turn in traffic[name]:
            await contender.play(turn, name, name)
        return (time.perf_counter() - start) / len(traffic[name])

    waits = Figures()
    async with _everyone(traffic, MATCHES[:1]) as everyone:
        for key, contender in everyone.items():
            contender.provider.latency = MODEL_SECONDS
            waits[key] = mean(await asyncio.gather(*(chat(contender, each) for each in traffic)))
    return waits


def _means(rounds: Sequence[Figures]) -> Figures:
    return {key: mean(each[key] for each in rounds) for key in rounds[0]}


def megabytes(contender: Contender) -> float:
    """Pages in use in every database, those still in a write-ahead log included."""
    used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, "
    used += "pragma_freelist_count, pragma_page_size"
    total = 0
    for file in contender.kit.settings.home.glob("*.db"):
        with closing(sqlite3.connect(file)) as connection:
            total += connection.execute(used).fetchone()[0]
    return total / 1e6
