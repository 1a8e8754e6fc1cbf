"""Handle the messages that need no agent: a yes or no to "shall I go ahead?", the withdrawal of a
request that waits for staff, and a request for a person or for the agent again."""

from frugal.actions import actions, approvals, intent, notices, prompts
from frugal.actions.actions import IN_PROGRESS, NOT_BEGUN, Action
from frugal.actions.intent import Meaning
from frugal.answers.small_talk import kind_of
from frugal.graph.state import Route, State, Update
from frugal.session import Session
from frugal.turn import hand_off
from frugal.turn.replies import WITH_STAFF, answer_by_code, ask_to_confirm

CHECKING = Route(tier="strong", reason="checks a confirmed action", model=None)
_REASONS = {"declined": "declined an action", "expired": "the prompt has expired"}


async def listen(state: State, session: Session) -> Update:
    turn, text = state["turn"], state["turn"]["question"]
    # A button, or the desk's "hand back", marks the message that it sends.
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
        open_ = await session.db.read(actions.of_customer, session, actions.OPEN)
    update = await _apply(state, session, open_, notes) if open_ else {}
    update = update or await hand_off.hear(state, session, notes)
    update.setdefault("turn", {})["notes"] = notes
    if any(each["status"] in IN_PROGRESS and each["thread"] == session.thread for each in open_):
        # A run died after the yes, so finish its action. A repeated yes needs no other answer.
        for_agent = None if session.rules.says("yes", text) else "question"
        update["turn"] = {"confirmed": True, "for_agent": for_agent} | update["turn"]
        update.setdefault("route", CHECKING)
    return update


def after_listen(state: State) -> str:
    turn = state["turn"]
    if turn["confirmed"]:
        return "confirmed"
    return "done" if turn["reply"] or turn["with_staff"] or not turn["question"] else "question"


async def _apply(state: State, session: Session, open_: list[Action], notes: list[str]) -> Update:
    """Apply a typed message to the open actions. If it neither accepts nor declines a proposal,
    that stays open, and `reply` shows its prompt again."""
    text, commit = state["turn"]["question"], session.conversation.commit_with
    here = [each for each in open_ if each["thread"] == session.thread]
    proposed = [each for each in here if each["status"] == "proposed"]
    standing = proposed and prompts.standing(session, proposed[0], state["memory"]["shown"])
    is_yes = session.rules.says("yes", text)
    if standing == "expired" and is_yes:
        return await _drop(session, proposed, "expired")
    if standing in ("expired", "unsent") and not is_yes:
        await commit(prompts.close, session, proposed, "dropped")
        proposed = []
    if proposed and session.rules.says("no", text):
        return await _drop(session, proposed, "declined")

    waiting = [each for each in open_ if each["status"] in NOT_BEGUN]
    meant = await _meaning_of(session, text, proposed, waiting)
    notes += [await commit(approvals.withdraw, session, each) for each in meant.withdrawn]
    if meant.withdrawn and meant.asks_more:  # the agent answers the rest, and must know of this
        session.record("withdraw", {}, "\n".join(notes))
    if meant.agreed and standing != "current":  # the yes may be meant for something else
        route = Route(tier="lookup", reason="asks to confirm", model=None)
        return {"turn": {"reply": await ask_to_confirm(state, session)}, "route": route}

    if dropped := [each for each in proposed if meant.decides and each not in meant.agreed]:
        notes += [session.say("dropped", action=each["text"]) for each in dropped]
        await commit(prompts.close, session, dropped, "dropped")
    if meant.agreed:
        return await _confirm(session, meant.agreed, "question" if meant.asks_more else None)
    return {} if meant.asks_more else answer_by_code(notes.pop(), "withdrew an action")


async def _meaning_of(
    session: Session, text: str, proposed: list[Action], waiting: list[Action]
) -> Meaning:
    """What the message means for these actions: by word lists, or else by the cheap model."""
    rules = session.rules
    # A yes may name its action by a verb, as in "yes, cancel it".
    if agreed := [each for each in proposed if rules.says("yes", text, f"verb_{each['tool']}")]:
        return Meaning(agreed, decides=True, asks_more=False)
    if len(waiting) == 1 and rules.says("withdraw", text):
        *_, latest = await session.db.read(actions.of_customer, session)
        if latest["id"] == waiting[0]["id"]:  # otherwise it may mean the later action
            return Meaning(withdrawn=waiting, asks_more=False)
    # Small talk withdraws nothing, but a plain yes may answer "shall I withdraw it?".
    may_withdraw = waiting and (rules.says("yes", text) or not kind_of(rules, text))
    if not (proposed or may_withdraw) or rules.says("wants_person", text):
        return Meaning()
    return await intent.about_actions(session, text, proposed, waiting)


async def _hear_button(state: State, session: Session, target: str, yes: bool) -> Update:
    """`target` is the id of the button's prompt or action. The button's text is ignored."""
    if target == "hand_off":
        return await hand_off.hear_button(state, session, yes)

    here = await session.db.read(actions.find, **session.place)
    named = [each for each in here if target in (each["id"], each["prompt"])]
    if proposed := [each for each in named if each["status"] == "proposed"]:
        if prompts.standing(session, proposed[0], 0) in ("expired", "unsent"):
            return await _drop(session, proposed, "expired")
        return await (_confirm(session, proposed) if yes else _drop(session, proposed, "declined"))
    if yes and any(each["status"] in IN_PROGRESS for each in named):  # a run died after the yes
        return {"turn": {"confirmed": True}, "route": CHECKING}
    commit = session.conversation.commit_with
    told = [
        notices.in_words(session, each) if yes else await commit(approvals.withdraw, session, each)
        for each in named
    ]
    return answer_by_code("\n".join(dict.fromkeys(told)) or session.say("expired"), "a button")


async def _confirm(session: Session, agreed: list[Action], for_agent: str | None = None) -> Update:
    await session.conversation.commit_with(prompts.close, session, agreed, "confirmed")
    return {"turn": {"confirmed": True, "for_agent": for_agent}, "route": CHECKING}


async def _drop(session: Session, proposed: list[Action], phrase: str) -> Update:
    await session.conversation.commit_with(prompts.close, session, proposed, "dropped")
    return answer_by_code(session.say(phrase), _REASONS[phrase])
