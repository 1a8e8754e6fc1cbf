"""Close the turn: store the reply, show the customer what is new, and account for the cost."""

from frugal.actions import actions
from frugal.answers import sharing, triage
from frugal.graph.state import State, Update
from frugal.kit import Kit
from frugal.routing.tiers import asks
from frugal.session import Session
from frugal.turn.closing import close_turn, for_customer
from frugal.turn.read_ahead import learn_from_turn

SEEN_BY_CUSTOMER = "id", "tool", "text", "amount"  # of an action


async def reply(state: State, session: Session, kit: Kit) -> Update:
    turn, memory, route = state["turn"], state["memory"], state["route"]
    waiting = []
    if turn["has_actions"]:
        for action in await kit.db.run(actions.find, actions.UNDER_WAY, **session.place):
            if action["status"] == "waiting":
                waiting.append({key: action[key] for key in SEEN_BY_CUSTOMER})
            elif not turn["acted"]:
                return {}  # a crash left this action half done, so go back to `verify`

    earlier, own, length, report, history = await kit.db.run(close_turn, state, session, kit)
    if key := turn["cache_key"]:
        shared = own if _stands_alone(state) else []
        await sharing.give(kit, session, key, turn["question"], shared, report["usd"])
    await learn_from_turn(state, session, kit)

    notices, replies = for_customer(earlier), for_customer(own)
    shown = [*notices, *replies]
    report["notices"] = [message.content for message in notices]
    report["reply"] = "\n".join(str(message.content) for message in replies)
    report["pending"] = waiting[0] if waiting else None
    remembered = {
        "shown": length,
        "last_shown": shown[-1].id if shown else memory["last_shown"],
        "history": history,
        "waiting": waiting,
    }
    if turn["question"] and route["reason"] != triage.SMALL_TALK_REASON:
        has_asked = route["model"] and asks(kit.rules, report["reply"])
        remembered["asked_by"] = route["tier"] if has_asked else None
    return {"messages": shown, "turn": {"closed": True}, "memory": remembered, "report": report}


def after_reply(state: State) -> str:
    if not state["turn"].get("closed"):
        return "unfinished"
    return "waiting" if state["memory"]["waiting"] else "done"


def _stands_alone(state: State) -> bool:
    """Whether the answer may be cached: it is complete, and drew on no earlier turn."""
    turn, context = state["turn"], state.get("context")
    if not context or turn["notes"] or turn["incomplete"] or turn["error"] or turn["hand_off"]:
        return False
    return not context["head"] and all(each["at"] >= turn["start"] for each in context["view"])
