"""`frugal route`: who would answer each message, without calling a model."""

from collections import Counter
from typing import Annotated, Any

import typer

from frugal.answers import triage
from frugal.cli.options import AsJson, Customer, DomainName, Shop, open_kit, read_lines, synchronous
from frugal.cli.output import note, print_result
from frugal.domain import Answer
from frugal.kit import Kit
from frugal.routing.tiers import ROUTING_OFF, choose_tier
from frugal.session import Session
from frugal.turn.read_ahead import search_faq

Messages = Annotated[typer.FileBinaryRead, typer.Argument(help="A message a line; - for stdin.")]


@synchronous
async def route(
    file: Messages = "-",  # type: ignore[assignment]
    shop: Shop = "sample",
    customer: Customer = None,
    domain: DomainName = "",
    as_json: AsJson = False,
) -> None:
    """Show which tier would take each message, and why. Each line is a new conversation."""
    lines, shares = read_lines(file), Counter[str]()
    async with open_kit(domain) as kit:
        kit.prepare(shop)
        await kit.knowledge.load(shop)
        for text in filter(None, lines):
            row = await _decide(kit, kit.session(kit.identity(shop, customer), "", text), text)
            shares[row["tier"]] += 1
            cells = [row["tier"], row["reason"], text, row["answer"] or ""]
            print_result(row, "\t".join(" ".join(cell.split()) for cell in cells).rstrip(), as_json)
    parts = [f"{tier} {n} ({n / shares.total():.1%})" for tier, n in shares.most_common()]
    note(f"{shares.total()} messages: {', '.join(parts)}" if parts else "No messages.")


async def _decide(kit: Kit, session: Session, text: str) -> dict[str, Any]:
    reply = None
    if len(text) > kit.settings.max_message_chars:
        tier, reason = "none", f"longer than {kit.settings.max_message_chars} characters"
    elif kit.rules.says("wants_person", text):
        tier, reason, reply = "lookup", "the customer asked for a person", session.say("handed_off")
    elif isinstance(answer := await triage.free_answer(kit, session, text), Answer):
        tier, reason, reply = answer.tier, answer.reason, answer.text
    else:
        choice = choose_tier(kit.rules, text, kit.models.has)
        choice = ROUTING_OFF if "routing" in kit.settings.without else choice
        tier, reason = choice.tier, choice.reason
        if "prefetch" not in kit.settings.without:
            await search_faq(kit, session, text, tier, payer=None)
    fetched = [m["meta"]["tool"] for m in session.conversation.pending if m["role"] == "tool"]
    return {"tier": tier, "reason": reason, "answer": reply, "fetched": fetched, "message": text}
