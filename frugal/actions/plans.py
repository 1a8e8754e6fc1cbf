"""Work out what a write would do, and later check that the same still holds."""

import asyncio
import re
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from frugal.actions import actions, records
from frugal.actions.actions import Action
from frugal.errors import BadCall
from frugal.kit import Kit
from frugal.session import Session
from frugal.text import encodable
from frugal.tools.plan import Plan
from frugal.tools.tool import WORDS, Tool


async def draw_up(kit: Kit, session: Session, name: str, arguments: Any, id_: str) -> Action:
    """The columns of a new action. Raises ToolError if the tool's plan does not allow it."""
    tool = kit.tools[name]
    plan = await tool.make_plan(session, arguments)
    # In the tool's own order, where what is acted on comes first.
    declared = [each for each in tool.parameters.get("properties", ()) if each in plan.arguments]
    given = dict.fromkeys(declared) | plan.arguments
    if tool.plan is None and tool.amount:
        # The limit is in one currency, so a call that names another must not pass under it.
        named = re.fullmatch(r"[A-Z]{3}", str(given.get("currency")).upper())
        amount = records.as_number(tool.amount_in(given))
        plan = replace(plan, amount=amount, currency=named[0] if named else None)
    planned = {"id": id_, "tool": name, "server": tool.server, "domain": session.domain}
    planned |= {"arguments": given, "only_currency": plan.only_currency} | _terms(
        session, plan, id_
    )
    planned["amount"] = None if plan.amount is None else str(plan.amount)
    if tool.plan is None:
        planned["text"] = _in_words(session, tool, plan, arguments.get(WORDS))
        planned |= await _record(kit, session, given) if tool.risky else {}
    return planned


def _in_words(session: Session, tool: Tool, plan: Plan, words: Any) -> str:
    """The operator's wording or the model's, with the amount as code reads it from the call."""
    says = next(iter(tool.says.values()), "")
    for language in "en", session.language.partition("-")[0], session.language:
        says = tool.says.get(language, says)
    values: dict[str, Any] = {k: v for k, v in plan.arguments.items() if v is not None}
    if says:
        words = says.format_map(defaultdict(str, values))
    elif not tool.risky:
        words = session.say("your_request")
    elif not isinstance(words, str) or not words.strip():
        raise BadCall(f"Bad arguments. {WORDS} is required.")
    text = encodable(words.replace("\0", "")).strip()
    if plan.amount is None or f"{{{tool.amount}" in says:
        return text
    is_in_cents = -int(plan.amount.normalize().as_tuple().exponent) <= 2
    amount = f"{plan.amount:{'.2f' if is_in_cents else 'f'}}"
    currency = plan.currency or session.shop.currency or ""
    return session.say("with_amount", action=text, amount=f"{amount} {currency}".strip())


async def _record(kit: Kit, session: Session, arguments: dict[str, Any]) -> dict[str, Any]:
    """The thread's own results may be old, so the reads are made again."""
    reads = {name: each for name, each in kit.tools.items() if each.read_only}
    sources = records.find(await session.conversation.read(), reads, arguments)
    record = await records.read(session, sources)
    guesses = records.unmade_reads(sources, reads, arguments)
    tries = (records.read(session, [each]) for each in guesses)
    results = await asyncio.gather(*tries, return_exceptions=True)
    for source, result in zip(guesses, results, strict=True):
        if isinstance(result, dict) and result[records.label(source)] is not None:
            sources, record = [*sources, source], record | result
    if sources:
        return {"sources": sources, "record": record}
    has_failed = any(isinstance(each, Exception) for each in results)
    return {"reasons": [{"code": "unread"}]} if has_failed else {}


async def still_holds(session: Session, tool: Tool, action: Action) -> bool:
    """Whether the action is what the customer confirmed, on the record as it then stood. Raises
    ToolError if the tool's plan no longer allows it."""
    plan = await _plan_again(session, tool, action)
    if (action["sources"] or action["record"] is None) and await _is_overtaken(session, action):
        return False
    if action["sources"]:
        return not await records.has_changed(session, action["sources"], action["record"])
    if tool.plan is None:
        return True
    terms, agreed = _terms(session, plan, action["id"]), Decimal(action["amount"] or 0)
    if action["format"] == actions.FORMAT:
        is_same_sum = plan.amount == (action["amount"] and agreed)
        return is_same_sum and terms.items() <= action.items()
    # Older releases worded their plans differently, and added an order's earlier refunds.
    is_same_record = action["record"] in (None, terms["record"])
    return is_same_record and terms["subject"] == action["subject"] and (plan.amount or 0) <= agreed


async def excuse_change(kit: Kit, session: Session, done: Action) -> None:
    """The changes under one prompt were confirmed together, so what one of them has done to a
    record must not void the others."""
    for other in await session.db.run(actions.find, actions.NOT_BEGUN, **session.place):
        if other["prompt"] != done["prompt"] or other["record"] is None:
            continue
        if other["sources"]:
            shared = [each for each in other["sources"] if each in (done["sources"] or ())]
            record = other["record"] | await records.read(session, shared)
        elif other["record"] == done["record"]:
            plan = await _plan_again(session, kit.tools[other["tool"]], other)
            record = records.as_json(plan.record)
        else:
            continue
        change = actions.actions.update().filter_by(id=other["id"]).values(record=record)
        await session.db.run(sa.Connection.execute, change)


async def _plan_again(session: Session, tool: Tool, action: Action) -> Plan:
    """A deadline is judged by when the customer asked, however long staff have taken."""
    return await tool.make_plan(replace(session, now=action["created"]), action["arguments"])


def _terms(session: Session, plan: Plan, action_id: str) -> dict[str, Any]:
    return {
        "text": plan.text,
        "currency": plan.currency,
        "needs_staff": plan.needs_staff,
        "record": records.as_json(plan.record),
        "subject": f"{session.who.shop}/{session.who.customer}/{plan.subject or action_id}",
    }


async def _is_overtaken(session: Session, action: Action) -> bool:
    """Whether another request on the same thing was done: a later one, or the same one from another
    thread. Where a plan gives no record, that may be the only sign of a change."""
    return any(
        actions.are_one_request(action, other)
        or (other["created"] > action["created"] and actions.share_target(action, other))
        for other in await session.db.run(actions.sent_since, session, action["created"])
        if other["status"] == "done" and other["prompt"] not in (None, action["prompt"])
    )
