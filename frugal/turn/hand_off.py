"""Hear a request for a person, or for the agent again."""

from frugal.actions import intent, tickets
from frugal.graph.state import State, Update
from frugal.session import Session
from frugal.turn.replies import WITH_STAFF, answer_by_code


async def hear(state: State, session: Session, notes: list[str]) -> Update:
    text, rules = state["turn"]["question"], session.rules
    is_thanks = rules.pattern("thanks").match(rules.plain(text))  # as in "Thanks, agent"
    wants_person = rules.says("wants_person", text) and not is_thanks
    if not state["turn"]["with_staff"]:
        reason = "the customer asked for a person"
        handed_off = answer_by_code(session.say("handed_off"), reason, hand_off=reason)
        return handed_off if wants_person else {}

    meaning = "no"
    if not wants_person and await session.db.run(tickets.is_unanswered, **session.place):
        is_plain = rules.says("never_mind_person", text)
        meaning = "yes" if is_plain else await intent.ask(session, intent.COMES_BACK, text)
    if meaning == "no":
        return {"route": WITH_STAFF}
    back = await _come_back(session)
    if meaning == "yes":
        return back
    notes.append(session.say("agent_back"))
    return {"turn": {"with_staff": False}}


async def _come_back(session: Session) -> Update:
    await session.db.run(tickets.close, actor="customer", **session.place)
    return answer_by_code(session.say("agent_back"), "came back from staff", with_staff=False)


async def hear_button(state: State, session: Session, yes: bool) -> Update:
    may_return = not yes and await session.db.run(tickets.is_unanswered, **session.place)
    if may_return or not state["turn"]["with_staff"]:
        return await _come_back(session)
    return {"route": WITH_STAFF}
