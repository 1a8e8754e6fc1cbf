"""Handle the messages that need no agent: a yes or no to "shall I do this?", the withdrawal of a
request that waits for staff, and a request for a person or for the agent again."""

from frugal.actions import actions, prompts, withdrawal
from frugal.actions.actions import NOT_BEGUN, Action
from frugal.graph.state import Route, State, Update
from frugal.session import Session
from frugal.turn import hand_off
from frugal.turn.replies import WITH_STAFF, answer_by_code, say

CHECKING = Route(tier="strong", reason="checks a confirmed action", model=None)
CONFIRMED = "The customer has confirmed, and code will tell the outcome. Answer only the rest."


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
    here = [each for each in open_ if each["thread"] == session.thread]
    update = (
        await _hear_answer(state, session, here, None, notes)
        or await _hear_withdrawal(session, text, open_, notes)
        or await hand_off.hear(state, session, notes)
    )
    update.setdefault("turn", {})["notes"] = notes
    return update


def after_listen(state: State) -> str:
    turn = state["turn"]
    if turn["confirmed"]:
        return "confirmed"
    return "done" if turn["reply"] or turn["with_staff"] or not turn["question"] else "question"


async def _hear_answer(
    state: State, session: Session, here: list[Action], pressed: bool | None, notes: list[str]
) -> Update:
    text = state["turn"]["question"]
    if not (proposed := [each for each in here if each["status"] == "proposed"]):
        # A yes that is sent again, after a run that was cut short, finishes the action.
        is_repeat = any(map(_is_cut_short, here)) and (pressed or session.rules.says("yes", text))
        return {"turn": {"confirmed": True}, "route": CHECKING} if is_repeat else {}

    heard = await prompts.hear(session, proposed, text, pressed, state["memory"]["shown"])
    notes += [session.say("dropped", action=each["text"]) for each in heard.dropped]
    match heard.meaning:
        case "yes":
            return {"turn": {"confirmed": True, "notes": notes}, "route": CHECKING}
        case "yes, and more":  # the agent answers the rest, and `reply` then sends it to `verify`
            session.record("confirm", {}, CONFIRMED)
        case "no":
            return answer_by_code(session.say("declined"), "declined an action")
        case "expired":
            return answer_by_code(session.say("expired"), "the prompt has expired")
        case "ask again":
            prompt = say(
                prompts.wording(session, [each["text"] for each in proposed]), confirm=True
            )
            await session.db.run(prompts.renew, proposed, prompt["id"])
            route = Route(tier="lookup", reason="asks to confirm", model=None)
            return {"turn": {"reply": prompt}, "route": route}
    return {}


def _is_cut_short(action: Action) -> bool:
    is_begun = action["status"] in ("confirmed", "approved", "running")
    return is_begun and action["why"] not in (actions.NOT_STARTED, actions.OUTCOME_UNKNOWN)


async def _hear_withdrawal(
    session: Session, text: str, open_: list[Action], notes: list[str]
) -> Update:
    told, asks_more = await withdrawal.hear(session, text, open_)
    if told and not asks_more:
        return answer_by_code("\n".join(told), "withdrew an action")
    if told:  # the agent answers the rest, and must know of this
        session.record("withdraw", {}, "\n".join(told))
        notes += told
    return {}


async def _hear_button(state: State, session: Session, target: str, yes: bool) -> Update:
    """`target` is the id of the button's prompt or action. The button's text is ignored."""
    if target == "hand_off":
        return await hand_off.hear_button(state, session, yes)

    here = await session.db.run(actions.find, **session.place)
    named = [each for each in here if target in (each["id"], each["prompt"])]
    if update := await _hear_answer(state, session, named, yes, []):
        return update
    told = [
        await withdrawal.withdraw(session, each)
        if each["status"] in NOT_BEGUN and not yes
        else withdrawal.standing(session, each)
        for each in named
    ]
    return answer_by_code("\n".join(dict.fromkeys(told)) or session.say("expired"), "a button")
