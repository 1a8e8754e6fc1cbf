"""A customer takes back a request that has not been carried out yet."""

import asyncio

from frugal.actions import actions, approvals, intent
from frugal.actions.actions import NOT_BEGUN, Action
from frugal.answers import triage
from frugal.kit import Kit
from frugal.messages import text_of
from frugal.session import Session
from frugal.storage import transcript

# The phrase that tells how an action stands, for a button that is pressed late or twice.
STATUS_PHRASES = {
    **{status: status for status in ("waiting", "done", "rejected", "withdrawn")},
    "running": "delayed",
}


async def hear(session: Session, text: str, open_: list[Action]) -> tuple[list[str], bool]:
    """Withdraw what the message takes back. Gives what to tell the customer, and whether the
    message also asks for something else."""
    waiting = [each for each in open_ if each["status"] in NOT_BEGUN]
    if not waiting or _is_about_something_else(session, text):
        return [], True
    if len(waiting) == 1 and session.rules.says("withdraw", text):
        *_, latest = await session.db.run(actions.of_customer, session)
        if latest["id"] == waiting[0]["id"]:  # otherwise it may mean the later action
            return [await withdraw(session, waiting[0])], False

    last = await session.db.run(transcript.latest, kind="reply", **session.place)
    said = text_of(last[0][1])[-intent.LONGEST_READ :] if last else ""
    cases = ({"request": each["text"], "assistant_said": said} for each in waiting)
    meanings = await asyncio.gather(
        *(intent.ask(session, intent.WITHDRAWS, text, **case) for case in cases)
    )
    meant = (each for each, meaning in zip(waiting, meanings, strict=True) if meaning != "no")
    return [await withdraw(session, each) for each in meant], "both" in meanings


def _is_about_something_else(session: Session, text: str) -> bool:
    """Whether it is plainly no withdrawal. A plain yes may answer "shall I withdraw it?"."""
    rules = session.rules
    is_small_talk = triage.is_small_talk(rules, text) and not rules.says("yes", text)
    return is_small_talk or rules.says("wants_person", text)


async def withdraw(session: Session, action: Action) -> str:
    """Gives what to tell the customer, which differs if staff have decided meanwhile."""
    told = session.say("withdrawn", action=action["text"])
    notice = None if action["thread"] == session.thread else told
    actor = f"customer:{action['customer']}"
    await session.db.run(actions.move, action, "withdrawn", actor, notice=notice)
    return standing(session, *await session.db.run(actions.find, id=action["id"]))


async def at_once(kit: Kit, action: Action) -> None:
    """Withdraw from outside a run. If staff were quicker, the customer has their notice."""
    told = approvals.session_of(kit, action).say("withdrawn", action=action["text"])
    actor = f"customer:{action['customer']}"
    while found := await kit.db.run(actions.find, NOT_BEGUN, id=action["id"]):
        await kit.db.run(actions.move, found[0], "withdrawn", actor, notice=told)


def standing(session: Session, action: Action) -> str:
    """How the action stands, in the customer's words."""
    if action["status"] == "failed":
        return session.say("failed", action=action["text"], reason="").strip()
    phrase = "delayed" if action["status"] in actions.UNDER_WAY else "expired"
    return session.say(STATUS_PHRASES.get(action["status"], phrase), action=action["text"])
