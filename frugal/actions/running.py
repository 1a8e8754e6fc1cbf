"""Carry out an approved action, at most once, and record its outcome, or that it is unknown."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from frugal.actions import actions, notices, plans, records
from frugal.actions.actions import Action
from frugal.errors import BadCall, FrugalError, MayHaveRun, NotSent, ToolError
from frugal.kit import Kit
from frugal.messages import to_json
from frugal.session import Session
from frugal.values import states_failure

log = logging.getLogger(__name__)

TOOL_SECONDS = 30
# The model reads these.
CHANGED = "Not done: the record has changed since the customer was asked."
IN_DOUBT = "It may have taken effect even so. Do not say that it did, or that it did not."
WAITS = "Not done yet: it waits for staff, who will answer in this conversation."
UNKNOWN = f"No answer came, and staff will check. {IN_DOUBT}"


@dataclass(frozen=True)
class Outcome:
    action: Action  # as it stands now
    result: Any  # for the model
    is_told: bool  # the customer has a notice of it already, so no model need word it


async def carry_out(
    kit: Kit, session: Session, action: Action, *, retried_by: str = "", tell: bool = True
) -> Outcome | None:
    """Run an approved action, or finish one whose process died. None if there is nothing to do.
    With `tell`, the outcome enters the transcript in the transaction that stores it."""
    seen_sent = action["sent"]
    async with actions.customer_lock(session):
        for ready in await session.db.read(actions.find, id=action["id"]):
            # Of two clicks on "retry", the second finds that it has been sent again since.
            is_retry = retried_by and ready["status"] == "unknown" and ready["sent"] == seen_sent
            if is_retry or ready["status"] in ("approved", "running"):
                return await _Attempt(kit, session, ready, tell).run(retried_by if is_retry else "")
    return None


class _Attempt:
    def __init__(self, kit: Kit, session: Session, action: Action, tell: bool) -> None:
        self.kit, self.action, self.tell = kit, action, tell
        self.session = replace(session, action_key=action["id"])
        self.was_sent = action["status"] != "approved"  # so it may have taken effect

    async def run(self, retried_by: str) -> Outcome | None:
        action, is_missing_tools = self.action, await self.kit.connect()
        self.session.tools = self.kit.tools  # a new process has only now listed its servers
        tool = self.kit.tools.get(action["tool"])
        # An older release did not note the server. The name will do, if every server is up.
        is_any_server = action["server"] is None and not is_missing_tools
        if not tool or not (is_any_server or action["server"] == tool.server):
            return await self._leave_to_staff("its tool or its server is not available")
        # A repeatable tool gets the same key again, and answers as it did the first time.
        if self.was_sent and not (tool.repeatable or retried_by):
            return await self._leave_to_staff("its process stopped")
        try:
            async with asyncio.timeout(TOOL_SECONDS):
                holds = self.was_sent or await plans.still_holds(self.session, tool, action)
        except Exception as error:
            if type(error) in (ToolError, BadCall) and not action["sources"]:  # its plan refuses
                return await self._finish("failed", ToolError(f"Not done: {error}"))
            return await self._leave_to_staff(_cause(error))
        if not (holds and await self._claim(retried_by or "code")):
            return await self._finish("failed", ToolError(CHANGED))

        try:
            async with asyncio.timeout(TOOL_SECONDS):
                result = await tool.run(self.session, action["arguments"])
            stored = records.as_json(result)
        except NotSent as error:
            return await self._leave_to_staff(_cause(error))
        except ToolError as error:
            self.was_sent |= isinstance(error, MayHaveRun)
            return await self._fail(error)
        except Exception as error:
            log.error("action %s raised %s", action["id"], type(error).__name__)
            self.was_sent = True
            return await self._leave_to_staff(_cause(error))
        if states_failure(stored):
            return await self._fail(ToolError(stored if type(stored) is str else to_json(stored)))

        # With a plan, a tool's text is written for the customer. Data is not, even as JSON text.
        is_worded = tool.plan and (isinstance(stored, str) or stored in (None, {}))
        words = self.session.say("done", action=stored or action["text"]) if is_worded else ""
        self.was_sent = True
        return await self._finish("done", result, words, detail=stored)

    async def _claim(self, actor: str) -> bool:
        """Mark the action as running. False if it was withdrawn, or another has its subject."""
        before, columns = self.action, {"claim": self.action["subject"], "sent": time.time()}
        with suppress(sa.exc.IntegrityError):  # `claim` is unique
            if await self.session.db.run(actions.move, before, "running", actor, **columns):
                self.action = before | columns | {"status": "running"}
        return self.action is not before

    async def _fail(self, error: ToolError) -> Outcome | None:
        """Where money is at stake, even a tool's own refusal is no proof that none has moved."""
        self.was_sent |= bool(actions.money(self.action)) and not isinstance(error, BadCall)
        told = ToolError(f"{error} {IN_DOUBT}") if self.was_sent else error
        return await self._finish("failed", told, detail=str(error))

    async def _leave_to_staff(self, cause: str) -> Outcome | None:
        status, code = ("unknown", "unknown") if self.was_sent else ("waiting", "not_started")
        words = notices.in_words(self.session, self.action | {"status": status})
        result = ToolError(UNKNOWN if self.was_sent else WAITS)
        # A customer whose request has waited before needs no second notice of that.
        self.tell &= self.was_sent or not self.action["reasons"]
        reasons = [{"code": code, "error": cause}]
        return await self._finish(status, result, words, detail=cause, reasons=reasons)

    async def _finish(
        self, status: str, result: Any, words: str = "", detail: Any = None, **columns: Any
    ) -> Outcome | None:
        """`words` are for the customer. With none, a model must word the result."""
        session, before = self.session, self.action
        columns |= {} if self.was_sent else {"sent": None}
        columns |= {} if status in ("done", "unknown") else {"claim": None}
        after, is_news = before | columns | {"status": status}, status != before["status"]
        if self.tell and is_news:
            for_customer = [notices.notice(session, after, status, words)]
            columns["tell"] = for_customer if words else notices.for_model(after, result)
        detail = str(result) if detail is None and status != "done" else detail

        def store(connection: sa.Connection) -> bool:
            is_moved = actions.move(connection, before, status, "code", detail=detail, **columns)
            if is_moved and is_news and status in actions.FOR_STAFF:
                actions.call_staff(connection, session, after)
            return is_moved

        return Outcome(after, result, bool(words)) if await session.db.run(store) else None


def _cause(error: Exception) -> str:
    """Of an error that was not written to be read, only the kind: its text may hold a key."""
    is_readable = isinstance(error, ToolError | FrugalError)
    return str(error).rstrip(".") if is_readable else type(error).__name__
