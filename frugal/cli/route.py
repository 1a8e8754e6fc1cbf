"""`frugal route`: who would answer each message, without calling a model."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from frugal.cli.options import (
    AsJson,
    Customer,
    DomainName,
    Shop,
    note,
    print_json,
    printable,
    read_lines,
)

if TYPE_CHECKING:
    from frugal.kit import Kit
    from frugal.session import Session

commands = typer.Typer()


@commands.command()
def route(
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(help="A message a line; standard input without one.")
    ] = "-",  # type: ignore[assignment]
    shop: Shop = "sample",
    customer: Customer = None,
    domain: DomainName = "",
    as_json: AsJson = False,
) -> None:
    """Show which tier would take each message, and why. Each line is a new conversation."""
    import asyncio

    from frugal.kit import Kit
    from frugal.settings import load_settings

    lines = read_lines(file)
    kit, shares = Kit(load_settings(), domain), Counter[str]()
    who = kit.identity(shop, customer)

    async def decide_all() -> None:
        try:
            await kit.knowledge.load(shop)
            for text in filter(None, lines):
                row = await _decide(kit, kit.session(who, "", text), text)
                shares[row["tier"]] += 1
                if as_json:
                    print_json(row)
                else:
                    cells = [row["tier"], row["reason"], text, row["answer"] or ""]
                    print("\t".join(" ".join(printable(cell).split()) for cell in cells).rstrip())
        finally:
            await kit.aclose()

    kit.prepare(shop)
    asyncio.run(decide_all())
    parts = [
        f"{tier} {count} ({count / shares.total():.1%})" for tier, count in shares.most_common()
    ]
    note(f"{shares.total()} messages: {', '.join(parts)}" if parts else "No messages.")


async def _decide(kit: "Kit", session: "Session", text: str) -> dict[str, Any]:
    from frugal.answers import triage
    from frugal.domain import Answer
    from frugal.routing.tiers import ROUTING_OFF, choose_tier
    from frugal.turn.read_ahead import search_faq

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
    fetched = [
        each["meta"]["tool"] for each in session.conversation.pending if each["role"] == "tool"
    ]
    return {"tier": tier, "reason": reason, "answer": reply, "fetched": fetched, "message": text}
