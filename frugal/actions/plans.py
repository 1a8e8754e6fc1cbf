"""Work out what a write would do, and later check that the same still holds."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from typing import Any

from frugal.actions import actions, records
from frugal.actions.actions import Action
from frugal.errors import BadCall
from frugal.kit import Kit
from frugal.locales import base_language
from frugal.session import Session
from frugal.text import encodable
from frugal.tools.plan import Plan
from frugal.tools.tool import WORDS, Tool
from frugal.values import leaves, value_at


async def draw_up(kit: Kit, session: Session, name: str, arguments: Any, id_: str) -> Action:
    """The columns of a new action. Raises ToolError if the tool's plan does not allow it."""
    tool = kit.tools[name]
    plan = await tool.make_plan(session, arguments)
    # In the tool's own order, where what is acted on comes first.
    declared = [each for each in tool.parameters.get("properties", ()) if each in plan.arguments]
    given = dict.fromkeys(declared) | plan.arguments
    if tool.plan is None:
        plan = _from_call(session, tool, given, arguments.get(WORDS))
    planned = _terms(session, plan, id_) | {
        "id": id_,
        "tool": name,
        "server": tool.server,
        "domain": session.domain,
        "arguments": given,
        "amount": None if plan.amount is None else str(plan.amount),
        "only_currency": plan.only_currency,
    }
    return planned | (await _record(kit, session, given) if tool.risky and not tool.plan else {})


def _from_call(session: Session, tool: Tool, arguments: dict[str, Any], words: Any) -> Plan:
    """A plan for a tool that has none: its `says` or the model's words, and the call's amount."""
    sent = {k: v for k, v in tool.completed(session, arguments).items() if v is not None}
    values = {k: ", ".join(map(str, v)) if isinstance(v, list) else v for k, v in sent.items()}
    # The limit is in one currency, so a call that names another must not pass under it.
    named = (
        v for path, v in leaves(sent) if isinstance(v, str) and "currency" in str(path[-1]).lower()
    )
    currency = str(next(named, "")).upper()
    amount = records.as_number(value_at(sent, tool.amount or ""))
    if amount is not None:  # 19.5 is printed as 19.50, and nothing is ever rounded
        values[str(tool.amount)] = amount = amount + Decimal("0.00")

    languages = session.language, base_language(session.language), "en", *tool.says
    if says := next((tool.says[each] for each in languages if each in tool.says), ""):
        words = says.format_map(defaultdict(str, values))
    elif not tool.risky:
        words = session.say("your_request")
    elif not isinstance(words, str) or not words.strip():
        raise BadCall(f"Bad arguments. {WORDS} is required.")
    text = encodable(words.replace("\0", "")).strip()
    if amount is not None and f"{{{tool.amount}" not in says:
        in_money = f"{amount:f} {currency or session.shop.currency or ''}".strip()
        text = session.say("with_amount", action=text, amount=in_money)
    return Plan(text, arguments, amount, currency=currency or None)


async def _record(kit: Kit, session: Session, arguments: dict[str, Any]) -> dict[str, Any]:
    """The columns for what is acted on. It is read afresh, as the thread's results may be old."""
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
    # A deadline is judged by when the customer asked, however long staff have taken.
    plan = await tool.make_plan(replace(session, now=action["created"]), action["arguments"])
    since = await session.db.read(actions.sent_since, session, action["created"])
    done = [each for each in since if each["status"] == "done" and each["prompt"]]
    # Changes that were confirmed together may each change the record of the next.
    together = [each for each in done if each["prompt"] == action["prompt"]]
    is_overtaken = any(_overtakes(each, action) for each in done if each not in together)
    if is_overtaken and (tool.plan is None or action["record"] is None):
        return False
    if tool.plan is None:
        shared = [source for each in together for source in each["sources"] or ()]
        own = [source for source in action["sources"] or () if source not in shared]
        return not await records.has_changed(session, own, action["record"])

    terms, agreed = _terms(session, plan, action["id"]), Decimal(action["amount"] or 0)
    if action["record"] in (None, *(each["record"] for each in together)):
        del terms["record"]
    if action["format"] == actions.FORMAT:
        return plan.amount == (action["amount"] and agreed) and terms.items() <= action.items()
    # Older releases worded their plans differently, and added an order's earlier refunds.
    is_same = all(terms[name] == action[name] for name in terms.keys() & {"record", "subject"})
    return is_same and (plan.amount or 0) <= agreed


def _overtakes(other: Action, action: Action) -> bool:
    """Whether `other` is a later request on the same thing, or the same request from another
    thread. Where a plan gives no record, that may be the only sign of a change."""
    is_later = other["created"] > action["created"] and actions.share_target(action, other)
    return is_later or actions.are_one_request(action, other)


def _terms(session: Session, plan: Plan, action_id: str) -> dict[str, Any]:
    return {
        "text": plan.text,
        "currency": plan.currency,
        "needs_staff": plan.needs_staff,
        "record": records.as_json(plan.record),
        "subject": f"{session.who.shop}/{session.who.customer}/{plan.subject or action_id}",
    }
