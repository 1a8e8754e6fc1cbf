"""Many conversations at once on two Aegra instances, beside a bare graph on the same ones.

Prints a JSON object for each case, and fails if anything is lost, crossed or miscounted. The
provider is the stand-in, with latency and faults. Everything shares this machine's cores.
"""

import asyncio
import json
import os
import re
import resource
import statistics
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx
import sqlalchemy as sa
import typer

from bench.cluster import Cluster, Process, token
from frugal.conversations import search, threads
from frugal.cost.meter import PICO
from frugal.session import Identity
from frugal.shop.store import orders
from frugal.storage import transcript

LATENCY, FAULT_RATE, BUDGET_USD = 0.5, 0.03, 0.003
POLL_SECONDS = 4  # as in the chat page
TOML = f"""
[shops.sample]
approval_limit = 100
[shops.tight.budget]
day_usd = {BUDGET_USD}
"""
# Of the stand-in's answers, a look-up is free and the rest need a model. No question repeats.
SCRIPTS = [
    [
        "where is order {order}?",
        "recommend headphones under {price}",
        "tell me more about the second one",
        "how long does delivery take?",
        "refund order {order}",
        "yes",
    ],
    [
        "订单{order}到哪了",
        "推荐{price}元以内的键盘",
        "第二个怎么样",
        "多久能发货",
        "订单{order}我要退款",
        "确认",
    ],
]
Case = dict[str, Any]


class Conversation:
    def __init__(self, cluster: Cluster, shop: str, number: int, turns: slice) -> None:
        self.customer, self.order = f"customer-{number}", f"77{number:06}"
        script = SCRIPTS[number % 2][turns]
        self.texts = [each.format(order=self.order, price=400 + number) for each in script]
        self.clients = [each.client(self.customer, shop) for each in cluster.instances]
        self.seconds: list[float] = []
        self.messages: list[dict[str, Any]] = []
        self.cut_streams = 0

    async def hold(self, graph: str, mode: Any) -> None:
        self.thread = (await self.clients[0].threads.create())["thread_id"]
        for turn, text in enumerate(self.texts):
            began, client = time.monotonic(), self.clients[turn % 2]
            run = client.runs.stream(self.thread, graph, input={"messages": text}, stream_mode=mode)
            events = [event async for event in run]
            self.cut_streams += not events or events[-1].event != "end"
            self.seconds.append(time.monotonic() - began)

    async def read_back(self) -> None:
        state: Any = await self.clients[0].threads.get_state(self.thread)
        self.messages = state["values"].get("messages", [])
        for client in self.clients:
            await client.aclose()

    def is_whole(self) -> bool:
        kinds = [each["type"] for each in self.messages]
        asked = [each["content"] for each in self.messages[::2]]
        return kinds == ["human", "ai"] * len(self.texts) and asked == self.texts

    def is_crossed(self) -> bool:
        said = " ".join(each["content"] for each in self.messages if each["type"] == "ai")
        return bool(set(re.findall(r"\b77\d{6}\b", said, re.ASCII)) - {self.order})


class OpenPages:
    """Chat pages that are open and idle. Each has a connection of its own, and a conversation,
    and asks for news as the real page does."""

    def __init__(self, cluster: Cluster, count: int) -> None:
        self.cluster, self.customers = cluster, [str(uuid.uuid4()) for _ in range(count)]
        self.seconds: list[float] = []
        self.failed = 0
        with cluster.db.begin() as connection:
            for customer in self.customers:  # each one's thread has the same id
                said = {"role": "user", "content": "hello", "meta": {"id": "1"}}
                threads.create(connection, Identity("sample", customer), customer, "shop")
                transcript.append(connection, "sample", customer, [said])
            while search.catch_up(connection):  # or its cost would be counted as the polls'
                pass

    @asynccontextmanager
    async def polling(self) -> AsyncIterator[Case]:
        """Gives a case that is filled in at the end."""
        case: Case = {}
        self.seconds, self.failed = [], 0
        tasks = [asyncio.create_task(self._poll(at)) for at in range(len(self.customers))]
        yield case
        for task in tasks:
            task.cancel()
        percentiles = statistics.quantiles(self.seconds, n=100)
        case |= {"pages": len(tasks), "polls": len(self.seconds), "failed_polls": self.failed}
        case |= {f"poll_p{p}_ms": round(1000 * percentiles[p - 1]) for p in (50, 95)}

    async def _poll(self, number: int) -> None:
        customer, instance = self.customers[number], self.cluster.instances[number % 2]
        await asyncio.sleep(POLL_SECONDS * number / len(self.customers))
        headers = {"Authorization": f"Bearer {token(customer)}"}
        async with httpx.AsyncClient(
            headers=headers, timeout=30, verify=False, trust_env=False
        ) as http:
            while True:
                began = time.monotonic()
                try:
                    listed = (await http.get(f"{instance.url}/api/threads?domain=shop")).json()
                    self.failed += [each["thread"] for each in listed["threads"]] != [customer]
                except (httpx.HTTPError, ValueError, KeyError):
                    self.failed += 1
                self.seconds.append(time.monotonic() - began)
                await asyncio.sleep(POLL_SECONDS)


def cpu_seconds(cluster: Cluster) -> dict[str, float]:
    def used(process: Process) -> float:
        own = Path(f"/proc/{process.child.pid}")
        children = (own / f"task/{process.child.pid}/children").read_text().split()
        stats = [Path(f"/proc/{pid}/stat").read_text() for pid in (own.name, *children)]
        ticks = sum(int(each) for stat in stats for each in stat.rpartition(")")[2].split()[11:15])
        return ticks / os.sysconf("SC_CLK_TCK")

    others = {name: used(getattr(cluster, name)) for name in ("postgres", "redis", "provider")}
    return {"instances": sum(map(used, cluster.instances)), **others, "client": time.process_time()}


async def measure(cluster: Cluster, crowd: list[Conversation], graph: str, mode: str) -> Case:
    before, began = cpu_seconds(cluster), time.monotonic()
    await asyncio.wait_for(asyncio.gather(*(each.hold(graph, mode) for each in crowd)), 900)
    took, after = time.monotonic() - began, cpu_seconds(cluster)
    await asyncio.gather(*(each.read_back() for each in crowd))
    seconds = [each for conversation in crowd for each in conversation.seconds]
    percentiles = statistics.quantiles(seconds, n=100)
    return {
        "conversations": len(crowd),
        "turns": len(seconds),
        "turns_per_second": round(len(seconds) / took, 1),
        "p50_seconds": round(percentiles[49], 2),
        "p95_seconds": round(percentiles[94], 2),
        "cpu_ms_a_turn": {k: round(1000 * (after[k] - before[k]) / len(seconds), 1) for k in after},
        "lost": sum(not each.is_whole() for each in crowd),
        "crossed": sum(each.is_crossed() for each in crowd),
        "cut_streams": sum(each.cut_streams for each in crowd),
    }


def ledger(cluster: Cluster, ask: Callable[[str], Any]) -> Case:
    """A stream that the provider cuts reports no usage, so the ledger holds an estimate of it."""
    billed = httpx.get(f"{cluster.provider.url}/v1/usage", trust_env=False).json().values()
    sums = {name: f"sum({name}_tokens)" for name in ("input", "cached", "output")}
    ours = {
        f"{name}_tokens": ask(f"SELECT {total} FROM frugal_ledger WHERE estimated = 0")
        for name, total in sums.items()
    }
    ours["calls"] = ask("SELECT count(*) FROM frugal_ledger WHERE estimated = 0 AND billed")
    ours["unreported_calls"] = ask("SELECT count(*) FROM frugal_ledger WHERE estimated = 1")
    theirs = {name: sum(model.get(name, 0) for model in billed) for name in ours}
    sources = "frugal_ledger", "frugal_totals WHERE length(period) = 7"  # the budgets' months
    money = {ask(f"SELECT sum(picodollars) FROM {each}") for each in sources}
    return {"ours": ours, "provider": theirs, "wrong": ours != theirs or len(money) > 1}


async def cases(
    cluster: Cluster, size: int, pages: int, report: Callable[[str, Case], None]
) -> None:
    made = 0

    def ask(query: str) -> int:
        with cluster.db.begin() as connection:
            return int(connection.scalar(sa.text(query)) or 0)

    def crowd(size: int, shop: str = "sample", turns: slice = slice(None)) -> list[Conversation]:
        nonlocal made
        new = [Conversation(cluster, shop, made + each, turns) for each in range(size)]
        made += size
        paid = {"status": "delivered", "amount": 99}
        with cluster.db.begin() as connection:
            rows = [{"order_id": each.order, "customer": each.customer, **paid} for each in new]
            orders.save(connection, shop, rows)
        return new

    for graph in "bare", "agent":
        await measure(cluster, crowd(10), graph, "values")  # imports, indexes and connections
    for name, mode in ("whole replies", "values"), ("streamed", "messages-tuple"):
        report(f"bare, {name}", bare := await measure(cluster, crowd(size), "bare", mode))
        ours = await measure(cluster, crowd(size), "agent", mode)
        share = round(ours["turns_per_second"] / bare["turns_per_second"], 2)
        report(f"agent, {name}", ours | {"share_of_bare": share})

    open_pages, before = OpenPages(cluster, pages), cpu_seconds(cluster)
    async with open_pages.polling() as idle:
        await asyncio.sleep(5 * POLL_SECONDS)
    after = cpu_seconds(cluster)
    cpu = {name: round(1000 * (after[name] - before[name]) / idle["polls"], 1) for name in after}
    report("open pages", idle | {"cpu_ms_a_poll": cpu})
    async with open_pages.polling() as busy:
        ours = await measure(cluster, crowd(size), "agent", "messages-tuple")
    report("agent, streamed, beside open pages", ours | busy)

    confirmed = ask("SELECT count(*) FROM frugal_audit WHERE status = 'confirmed'")
    waiting = ask("SELECT count(*) FROM frugal_actions WHERE status = 'waiting'")
    paid = ask("SELECT count(*) FROM frugal_order_actions")
    counts = {"confirmed": confirmed, "waiting_for_staff": waiting, "paid": paid}
    report("refunds", counts | {"wrong": not paid or paid + waiting != confirmed})

    # Enough of the cheap model's turns, all at once, to want more than the budget.
    tight = await measure(cluster, crowd(200, "tight", slice(1, 2)), "agent", "values")
    spent = ask("SELECT sum(picodollars) FROM frugal_ledger WHERE shop = 'tight'") / PICO
    refused = ask("SELECT count(*) FROM frugal_turns WHERE reason = 'over_budget'")
    outcome = {"limit_usd": BUDGET_USD, "spent_usd": spent, "refused_turns": refused}
    report("budget", tight | outcome | {"wrong": not (0 < spent <= BUDGET_USD and refused)})
    report("ledger", ledger(cluster, ask))


def main(conversations: int = 200, pages: int = 1000) -> None:
    faulty = []
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files)
    )  # a socket a page

    def report(name: str, case: Case) -> None:
        print(json.dumps({"case": name, **case}), flush=True)
        if any(
            case.get(fault) for fault in ("lost", "crossed", "cut_streams", "failed_polls", "wrong")
        ):
            faulty.append(name)

    provider = f"--latency {LATENCY} --fail-rate {FAULT_RATE}"
    with Cluster(TOML, provider, {"bare": "./bench/bare.py:graph"}) as cluster:
        asyncio.run(cases(cluster, conversations, pages, report))
    if faulty:
        raise SystemExit(f"Faults in: {'; '.join(faulty)}")


if __name__ == "__main__":
    typer.run(main)
