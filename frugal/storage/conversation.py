"""A thread as one run holds it: loaded once, changed in memory, and committed in few writes."""

import asyncio
from collections.abc import Callable, Iterable
from itertools import count, islice
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from frugal.context.engine import Context, empty_context
from frugal.messages import Message
from frugal.storage import contexts, transcript
from frugal.storage.database import Database

P = ParamSpec("P")
T = TypeVar("T")

MESSAGES_LOADED = 100  # so that a long thread costs no more than a short one


class Conversation:
    """The end of a thread's transcript, and its context: what the model is shown of it.

    A position counts messages from the start of the thread, loaded or not."""

    def __init__(self, db: Database, shop: str, thread: str) -> None:
        self._db, self._place = db, (shop, thread)
        self.row: dict[str, Any] = {}  # from `threads.find`; empty for a thread that is not stored
        self.first = 0  # the position of the first message in memory
        self.stored: list[Message] = []
        self.pending: list[Message] = []  # not committed, so they can still be changed or removed
        self.context: Context = empty_context()
        self.deferred: list[Callable[[sa.Connection], None]] = []  # for the next commit to do
        self._stored_context = self.context
        self._committing = asyncio.Lock()

    def load(self, connection: sa.Connection, row: dict[str, Any]) -> None:
        self.row, self.first = row, max(row["length"] - MESSAGES_LOADED, 0)
        if row["length"]:
            self.stored = transcript.read(connection, *self._place, self.first)
            self.context = self._stored_context = contexts.saved(connection, *self._place)

    @property
    def length(self) -> int:
        return self.first + len(self.stored) + len(self.pending)

    def add(self, messages: Iterable[Message]) -> None:
        self.pending += messages

    def append(self, connection: sa.Connection, messages: list[Message]) -> None:
        """Store messages in the transaction that has just loaded the conversation."""
        end = self.length
        is_next = transcript.append(connection, *self._place, messages) == end
        self.stored += messages if is_next else transcript.read(connection, *self._place, end)

    def since(self, position: int) -> list[Message]:
        """The messages from this position on, as far as they are in memory."""
        return [*self.stored, *self.pending][max(position - self.first, 0) :]

    def latest(self, kind: str, most: int = 1) -> list[tuple[int, Message]]:
        """The last messages in memory of one `transcript.kind_of`, by position, newest first."""
        newest_first = zip(count(self.length - 1, -1), reversed(self.since(0)))
        of_kind = ((at, each) for at, each in newest_first if transcript.kind_of(each) == kind)
        return list(islice(of_kind, most))

    async def read(self, position: int = 0) -> list[Message]:
        """All the messages from this position on. Older ones come from the database."""
        if position >= self.first:
            return self.since(position)
        older = await self._db.run(transcript.read, *self._place, position)
        return older[: self.first - position] + self.since(0)

    async def unread(self) -> list[Message]:
        """The messages that the context has yet to take in, in the form that the engine reads."""
        return contexts.for_engine(await self.read(self.context["taken"]))

    async def commit(self) -> None:
        """Store what has changed, if anything has."""
        if self.pending or self.deferred or self.context is not self._stored_context:
            await asyncio.shield(self._commit(None))

    async def commit_with(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Commit, and call `work(connection, ...)` in the same transaction. Messages that it or
        anyone else has appended to the transcript are then in memory too."""
        done: T = await asyncio.shield(self._commit(lambda each: work(each, *args, **kwargs)))
        return done

    def discard(self) -> None:
        """Undo the changes to messages and context since the last commit."""
        self.pending, self.context = [], self._stored_context

    async def catch_up(self) -> None:
        """Commit, and take in the messages that others have appended."""
        await self.commit_with(lambda _: None)

    async def _commit(self, work: Callable[[sa.Connection], Any] | None) -> Any:
        """Callers shield this: a transaction goes on when its run is stopped, and if memory did
        not follow it, the next commit would store the same messages again."""
        async with self._committing:
            new, deferred, context = [*self.pending], [*self.deferred], self.context
            end = self.first + len(self.stored)
            self.deferred.clear()  # or the next model call's transaction would run them too

            def write(connection: sa.Connection) -> tuple[Any, list[Message], Context]:
                start = transcript.append(connection, *self._place, new) if new else end
                # A context names messages by position. If staff wrote meanwhile, ours have moved,
                # so keep the stored context, which will read them again at their new positions.
                kept = context if start == end else self._stored_context
                if kept is not self._stored_context:
                    contexts.save(connection, *self._place, kept)
                result = work and work(connection)
                for each in deferred:  # last, as settling a call locks the whole shop's totals
                    each(connection)
                if work is None and start == end:
                    return None, new, kept
                return result, transcript.read(connection, *self._place, end), kept

            try:
                result, appended, self._stored_context = await self._db.run(write)
            except Exception:
                self.deferred[:0] = deferred
                raise
            if self._stored_context is not context:
                self.context = self._stored_context
            self.stored += appended
            del self.pending[: len(new)]
            return result
