"""For staff: hand a thread back to the agent, and see what lies behind it."""

import asyncio
from typing import Any

import sqlalchemy as sa
from langchain_core.messages import HumanMessage

from frugal import project
from frugal.actions import actions, approvals, records, tickets
from frugal.actions.actions import Action
from frugal.conversations import threads
from frugal.errors import FrugalError, ToolError
from frugal.kit import Kit
from frugal.session import Identity
from frugal.storage import transcript
from frugal.storage.locks import hold

READ_SECONDS = 10


async def hand_back(
    kit: Kit, shop: str, thread: str, ticket_id: str | None = None, staff: str = "staff"
) -> None:
    """Close the ticket, and have the agent tell the customer and answer what staff have not.
    This run has no checkpointer: the customer's next turn catches up from the transcript, as it
    does with staff's own messages."""
    db, graph = kit.db, await asyncio.to_thread(lambda: project.load("graphs.agent").wire(kit))
    async with hold(db, f"thread/{thread}"):  # as every turn does
        if not (ticket := await db.run(tickets.close, shop, thread, f"staff:{staff}", ticket_id)):
            raise FrugalError("That ticket is closed. See `frugal tickets list`.")
        who = Identity(shop, (await db.run(threads.require, shop, thread))["customer"])
        last = await db.run(transcript.last_asked, shop, thread)
        again = HumanMessage(last["content"], id=last["meta"]["id"])  # so it is not stored twice
        again.additional_kwargs = {"handed_back": True, "language": ticket.language}
        config = {"configurable": {"thread_id": thread}}
        await graph.ainvoke({"messages": [again]}, config, context=who)


async def background(kit: Kit, shop: str, thread: str) -> dict[str, Any]:
    """The customer, the records that the thread is about as they are now, and the decisions that
    were made in this thread or on the same records."""
    customer = (await kit.db.run(threads.require, shop, thread))["customer"]
    await kit.connect()
    session = kit.session(Identity(shop, customer), thread)
    theirs = await kit.db.run(actions.of_customer, session)
    here = [each for each in theirs if each["thread"] == thread]
    messages = await kit.db.run(transcript.read, shop, thread)

    async def planned(action: Action) -> Any:
        tool = kit.tools[action["tool"]]
        return (await tool.make_plan(approvals.session_of(kit, action), action["arguments"])).record

    async def read(source: records.Source) -> Any:
        return (await records.read(session, [source]))[records.label(source)]

    tools = {name: each for name, each in kit.tools.items() if each.read_only and each.personal}
    own = [source for source, _ in records.reads_in(messages, tools)]
    shown = [_shown(records.label(each), read(each)) for each in own[: records.MOST_SOURCES]]
    for action in here:
        has_own_record = action["record"] is not None and not action["sources"]
        if has_own_record and action["status"] in actions.UNDER_WAY:
            shown.insert(0, _shown(action["text"], planned(action)))
    found = {str(each.get("record", each)): each for each in await asyncio.gather(*shown)}

    def is_related(action: Action) -> bool:
        target = next(iter(action["arguments"].values()), None)
        was_read = any(target in each["arguments"].values() for each in own)
        return was_read or any(actions.share_target(each, action) for each in here)

    related = await kit.db.run(decisions, list(filter(is_related, theirs)))
    return {"customer": customer, "records": list(found.values()), "decisions": related}


def decisions(connection: sa.Connection, found: list[Action]) -> list[Action]:
    """Those that the customer has confirmed, each with what came of it."""
    confirmed = (each for each in found if each["status"] not in ("proposed", "dropped"))
    return [actions.outcome(connection, each) for each in confirmed]


async def _shown(source: str, reading: Any) -> dict[str, Any]:
    try:
        record = await asyncio.wait_for(reading, READ_SECONDS)
        return {"source": source, "record": records.as_json(record)}
    except ToolError as refusal:
        return {"source": source, "error": str(refusal)}
    except Exception as error:  # its text may hold a key
        return {"source": source, "error": f"The tool failed ({type(error).__name__})."}
