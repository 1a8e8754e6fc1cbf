"""The graph in this process, with its checkpoints in SQLite: for the CLI and your scripts."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakValueDictionary

from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from sqlalchemy.exc import NoResultFound

from frugal import project
from frugal.conversations import retention
from frugal.conversations.threads import find
from frugal.errors import FrugalError
from frugal.graph.state import Graph
from frugal.kit import Kit
from frugal.session import Identity
from frugal.settings import Settings
from frugal.storage.database import SQLITE_PRAGMAS
from frugal.storage.locks import hold
from frugal.turn.run import FORWARD_ONLY, checkpoint_name


class Agent:
    def __init__(self, kit: Kit, saver: AsyncSqliteSaver) -> None:
        self.kit, self.saver = kit, saver
        self.graph: Graph = project.load("graphs.agent").wire(kit, saver)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def chat(
        self,
        text: str,
        who: Identity,
        thread: str,
        on_text: Callable[[str, str], None] | None = None,
    ) -> dict[str, Any]:
        """One turn, and its report. `on_text` gets each piece of text with its message's id.
        Input that is refused raises FrugalError, and leaves the thread as it was."""
        name = checkpoint_name(who.shop, thread)
        # The first lock keeps this process's messages in order; the second bars other processes.
        async with (
            self._turns.setdefault(name, asyncio.Lock()),
            hold(self.kit.db, f"thread/{thread}"),
        ):
            events = self.graph.astream(
                {"messages": [HumanMessage(text)]},
                {"configurable": {"thread_id": name, FORWARD_ONLY: True}},
                context=who,
                stream_mode=["values", "messages"] if on_text else ["values"],
                output_keys=["report", "turn"],
                durability="exit",  # the conversation commits itself, so one checkpoint will do
            )
            last: dict[str, Any] = {}
            event: Any
            is_finished = False
            try:
                async for mode, event in events:
                    if mode == "values":
                        last |= event
                    elif on_text:
                        on_text(event[0].id, event[0].text)
                is_finished = await self._drop_earlier_checkpoints(name)
            except NoResultFound:  # what storing a message in a deleted thread raises
                raise FrugalError(f"Thread {thread!r} was deleted during this turn.") from None
            finally:
                if not is_finished:
                    await asyncio.shield(self._erase_if_forgotten(who.shop, thread))
        if not last["report"]:
            raise FrugalError(last["turn"]["error"])
        return {**last["report"], "thread": thread}

    async def has_checkpoint(self, shop: str, thread: str) -> bool:
        config: Any = {"configurable": {"thread_id": checkpoint_name(shop, thread)}}
        return await self.saver.aget_tuple(config) is not None

    async def delete_checkpoints(self, shop: str, threads: Sequence[str]) -> None:
        for thread in threads:
            await self.saver.adelete_thread(checkpoint_name(shop, thread))
        # SQLite's write-ahead log still holds the deleted pages.
        await self.saver.conn.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    async def _erase_if_forgotten(self, shop: str, thread: str) -> None:
        """If a thread was deleted during its turn, what the turn wrote since goes too."""
        if not await self.kit.db.read(find, shop, thread):
            await retention.erase(self.kit.db, shop, [thread], self.delete_checkpoints)

    async def _drop_earlier_checkpoints(self, name: str) -> bool:
        """These threads are never forked, so nothing reads any checkpoint but the latest. False if
        there was no earlier one: the thread is new, or has just been deleted."""
        thread = (
            f"thread_id = CAST(x'{name.encode().hex()}' AS TEXT)"  # a script takes no parameters
        )
        latest = f"SELECT max(checkpoint_id) FROM checkpoints WHERE {thread}"
        earlier = f"WHERE {thread} AND checkpoint_id < ({latest})"
        async with self.saver.lock:
            before = self.saver.conn.total_changes
            await self.saver.conn.executescript(
                f"BEGIN; DELETE FROM writes {earlier}; DELETE FROM checkpoints {earlier}; COMMIT"
            )
            return self.saver.conn.total_changes > before


@asynccontextmanager
async def open_agent(
    settings: Settings, domain: str = "", make_kit: Callable[[Settings, str], Kit] = Kit
) -> AsyncIterator[Agent]:
    """The project's graph for a domain, open until the block ends."""
    kit = make_kit(settings, domain)
    try:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        file = str(settings.home / "checkpoints.db")
        async with AsyncSqliteSaver.from_conn_string(file) as saver:
            await saver.conn.executescript(SQLITE_PRAGMAS)
            async with hold(kit.db, "checkpoints"):  # two that set up a new file together may fail
                await saver.setup()
            agent = Agent(kit, saver)
            await retention.expire(kit.db, settings, agent.delete_checkpoints, agent.has_checkpoint)
            yield agent
    finally:
        await kit.aclose()
