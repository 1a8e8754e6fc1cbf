"""Handle the messages that need no agent: a yes or no to "shall I go ahead?", the withdrawal of a
request that waits for staff, and a request for a person or for the agent again."""

from frugal.actions import actions, intent, notices, prompts, withdrawal
from frugal.actions.actions import IN_PROGRESS, NOT_BEGUN, Action
from frugal.actions.intent import Meaning
from frugal.answers import triage
from frugal.graph.state import Route, State, Update
from frugal.session import Session
from frugal.turn import hand_off
from frugal.turn.replies import WITH_STAFF, answer_by_code, ask_to_confirm

CHECKING = Route(tier="strong", reason="checks a confirmed action", model=None)


async def listen(state: State, session: Session) -> Update:
    turn, text = state["turn"], state["turn"]["question"]
    said = (each for each in reversed(state["messages"]) if each.type == "human")
    extras = next((each.additional_kwargs for each in said), {})
    if extras.get("handed_back") and not turn["with_staff"]:
        return await hand_off.take_back(session)
    if not text:
        return {"route": WITH_STAFF}
    if isinstance(button := extras.get("answer"), dict):
        return await _hear_button(state, session, str(button.get("to")), button.get("yes") is True)

    notes: list[str] = []  # each step may add something to say before the reply
    thread, open_ = session.conversation.row, []
    if thread["has_actions"] or thread["customer_has_actions"]:
        open_ = await session.db.run(actions.of_customer, session, actions.OPEN)
    update = await _hear(state, session, open_, None, notes)
    update = update or await hand_off.hear(state, session, notes)
    update.setdefault("turn", {})["notes"] = notes
    if any(each["status"] in IN_PROGRESS and each["thread"] == session.thread for each in open_):
        # A run was cut short. Any message finishes its action, and the same yes asks no more.
        left = None if session.rules.says("yes", text) else "question"
        update["turn"] = {"confirmed": True, "for_agent": left} | update["turn"]
        update.setdefault("route", CHECKING)
    return update


def after_listen(state: State) -> str:
    turn = state["turn"]
    if turn["confirmed"]:
        return "confirmed"
    return "done" if turn["reply"] or turn["with_staff"] or not turn["question"] else "question"


async def _hear(
    state: State, session: Session, open_: list[Action], pressed: bool | None, notes: list[str]
) -> Update:
    """Apply a message, or a button's answer, to the open actions. What it does not decide stands,
    and `reply` then shows its prompt again."""
    text, commit = state["turn"]["question"], session.conversation.commit_with
    proposed = [e for e in open_ if (e["status"], e["thread"]) == ("proposed", session.thread)]
    standing = proposed and prompts.standing(session, proposed[0], state["memory"]["shown"])
    is_yes = bool(proposed) and pressed is None and session.rules.says("yes", text)
    if proposed and ((standing == "unsent" and not is_yes) or prompts.has_expired(proposed[0])):
        await commit(prompts.close, session, [], proposed)
        if pressed is not None or is_yes:
            return answer_by_code(session.say("expired"), "the prompt has expired")
        proposed = []

    if pressed is False or (pressed is None and proposed and session.rules.says("no", text)):
        await commit(prompts.close, session, [], proposed)
        return answer_by_code(session.say("declined"), "declined an action")
    waiting = [each for each in open_ if each["status"] in NOT_BEGUN]
    meant = (
        Meaning(proposed, asks_more=False)
        if pressed
        else await _read(session, text, proposed, waiting)
    )
    notes += (withdrawn := [await commit(withdrawal.withdraw, session, e) for e in meant.withdrawn])
    if withdrawn and meant.asks_more:  # the agent answers the rest, and must know of this
        session.record("withdraw", {}, "\n".join(withdrawn))
    if meant.agreed and standing != "current" and not pressed:
        route = Route(tier="lookup", reason="asks to confirm", model=None)
        return {"turn": {"reply": await ask_to_confirm(state, session)}, "route": route}

    dropped = [each for each in proposed if meant.decides and each not in meant.agreed]
    notes += [session.say("dropped", action=each["text"]) for each in dropped]
    if meant.agreed or dropped:
        await commit(prompts.close, session, meant.agreed, dropped)
    if meant.agreed:
        left = "question" if meant.asks_more else None
        return {"turn": {"confirmed": True, "for_agent": left}, "route": CHECKING}
    return {} if meant.asks_more else answer_by_code(notes.pop(), "withdrew an action")


async def _read(
    session: Session, text: str, proposed: list[Action], waiting: list[Action]
) -> Meaning:
    """Plain words first. The cheap model reads any other message that could bear on an action."""
    rules = session.rules
    # A plain yes may hold the verb of the one action that it is for.
    if agreed := [each for each in proposed if rules.says("yes", text, f"verb_{each['tool']}")]:
        return Meaning(agreed, decides=True, asks_more=False)
    if len(waiting) == 1 and rules.says("withdraw", text):
        *_, latest = await session.db.run(actions.of_customer, session)
        if latest["id"] == waiting[0]["id"]:  # otherwise it may mean the later action
            return Meaning(withdrawn=waiting, asks_more=False)
    # Small talk withdraws nothing, but a plain yes may answer "shall I withdraw it?".
    may_withdraw = waiting and (rules.says("yes", text) or not triage.is_small_talk(rules, text))
    if not (proposed or may_withdraw) or rules.says("wants_person", text):
        return Meaning()
    return await intent.about_actions(session, text, proposed, waiting)


async def _hear_button(state: State, session: Session, target: str, yes: bool) -> Update:
    """`target` is the id of the button's prompt or action. The button's text is ignored."""
    if target == "hand_off":
        return await hand_off.hear_button(state, session, yes)

    here = await session.db.run(actions.find, **session.place)
    named = [each for each in here if target in (each["id"], each["prompt"])]
    if any(each["status"] == "proposed" for each in named):
        return await _hear(state, session, named, yes, [])
    if yes and any(each["status"] in IN_PROGRESS for each in named):  # its run was cut short
        return {"turn": {"confirmed": True}, "route": CHECKING}
    told = [
        notices.standing(session, each)
        if yes
        else await session.conversation.commit_with(withdrawal.withdraw, session, each)
        for each in named
    ]
    return answer_by_code("\n".join(dict.fromkeys(told)) or session.say("expired"), "a button")
