"""An agent on trial, which can do no harm: a database of its own, and tools that cannot write."""

import shutil
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa

from frugal import project
from frugal.cost import budget, ledger
from frugal.cost.meter import PICO
from frugal.errors import FrugalError
from frugal.kit import Kit
from frugal.messages import Message
from frugal.session import Identity, Session
from frugal.settings import SAMPLE_SHOP, Settings
from frugal.storage import transcript
from frugal.storage.database import Database, metadata
from frugal.tools.registry import Registry
from frugal.tools.tool import Arguments, Tool
from frugal.turn.local import Agent, open_agent

LEDGER_SHOP = "(eval)"  # so that no real shop's budget or figures count these calls
ROWS_AT_ONCE = 50  # a piece of a search index is a large row


@asynccontextmanager
async def scratch_agent(
    settings: Settings,
    domain: str = "",
    shop: str = SAMPLE_SHOP,
    data: Path | None = None,
    make_kit: Callable[[Settings, str], Kit] = Kit,
) -> AsyncIterator[Agent]:
    """Its home is a temporary copy of the folder `data`, or else holds only the sample shop."""
    with TemporaryDirectory(prefix="frugal-") as home:
        if data:
            shutil.copytree(data, home, dirs_exist_ok=True)
        async with open_agent(at_home(settings, Path(home)), domain, make_kit) as agent:
            await agent.kit.prepare_run(shop)
            await agent.kit.load_tokenizer()
            yield agent


class Dialogue:
    """One customer's thread. Evals, the demo and the benchmarks all talk to an agent through it."""

    def __init__(self, agent: Agent, who: Identity, thread: str) -> None:
        self.agent, self.session = agent, agent.kit.session(who, thread)
        self.seconds = 0.0  # that the customer has waited
        self._seen = 0

    async def say(self, text: str) -> dict[str, Any]:
        """The turn's report. A failed turn raises FrugalError, or it would pass for a cheap one."""
        began = time.perf_counter()
        report = await self.agent.chat(text, self.session.who, self.session.thread)
        self.seconds += time.perf_counter() - began
        if report["error"]:
            raise FrugalError(report["error"])
        return report

    async def new_messages(self) -> list[Message]:
        """What the thread has stored since this was last called."""
        new = await self.session.db.run(transcript.read, start=self._seen, **self.session.place)
        self._seen += len(new)
        return new


def at_home(settings: Settings, home: Path) -> Settings:
    """With the database in this folder, and no thread drawn by lot to go without savings."""
    return settings.model_copy(update={"home": home, "database_url": "", "control_group": 0})


def copy_shop(real: Database, scratch: Database, shop: str) -> bool:
    """One shop's rows, as they are at one moment, and whether it has any. Tables with a `thread`
    column hold conversations or what came of them, so they stay empty."""
    with real.begin() as source, scratch.begin() as target:
        snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        source.exec_driver_sql("BEGIN" if real.is_sqlite else snapshot)
        for table in metadata.sorted_tables:
            if "thread" not in table.c and table not in (ledger.periods, budget.alerts):
                _copy_rows(source, target, table, shop)
        owners = (table.c.shop for table in metadata.sorted_tables if "shop" in table.c)
        return any(source.scalar(sa.select(sa.exists().where(each == shop))) for each in owners)


def _copy_rows(source: sa.Connection, target: sa.Connection, table: sa.Table, shop: str) -> None:
    # JSON goes as text, which keeps SQL's NULL apart from JSON's null.
    read = [sa.cast(each, sa.Text) if isinstance(each.type, sa.JSON) else each for each in table.c]
    columns = (sa.column(own.name, each.type) for own, each in zip(table.c, read, strict=True))
    insert = sa.table(table.name, *columns).insert()
    query = sa.select(*read).where(table.c.shop == shop if "shop" in table.c else sa.true())
    for rows in source.execute(query.execution_options(yield_per=ROWS_AT_ONCE)).partitions():
        target.execute(insert, [dict(zip(table.c.keys(), row, strict=True)) for row in rows])


def copy_spending(scratch: Database, real: Database, settings: Settings, case: str) -> float:
    """Enter a case's model calls in the real ledger. Gives their cost in dollars."""
    with scratch.begin() as source, real.begin() as target:
        calls = source.execute(ledger.calls.select()).mappings().all()
        for call in calls:
            entry = {**call, "shop": LEDGER_SHOP, "thread": case, "held_until": None}
            entry |= dict.fromkeys(ledger.PERSONAL)
            ledger.record(target, entry, ledger.hour_of(call["at"], settings.budget))
    return int(sum(call["picodollars"] for call in calls)) / PICO


class GuardedKit(Kit):
    """Calls a tool only if it is known to be read-only. Any other gets its result from the case,
    or from the domain's `evals/rehearse.py`, or else is said to have worked."""

    def __init__(self, settings: Settings, domain: str, results: Mapping[str, Any]) -> None:
        super().__init__(settings, domain)
        self._results, self._is_guarded = results, False
        self.faked: list[str] = []  # tools that were said to have worked, and changed nothing

    async def connect(self) -> None:
        """MCP servers are listed only once, so that no tool arrives later without its guard."""
        if not self._is_guarded:
            if missing := await super().connect():
                raise FrugalError(missing)
            self.tools = Registry({name: self._guarded(t) for name, t in self.tools.items()})
            self._is_guarded = True

    def _guarded(self, tool: Tool) -> Tool:
        if not (tool.writes or tool.takes_credentials or tool.name in self._results):
            return tool

        async def call(session: Session, arguments: Arguments) -> Any:
            tool.check(arguments)
            if tool.name in self._results:
                return self._results[tool.name]
            if (project.folder() / f"app/domains/{self.name}/evals/rehearse.py").exists():
                rehearse = project.load(f"app.domains.{self.name}.evals.rehearse").rehearse
                if (result := await rehearse(session, tool.name, arguments)) is not None:
                    return result
            self.faked.append(tool.name)
            return {"status": "done"}

        return replace(tool, call=call)
