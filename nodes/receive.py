"""Check the input, put it in the transcript, and see whether it is the agent's to answer."""

from langchain_core.messages import AnyMessage, RemoveMessage
from langgraph.graph import END
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from app.core.errors import FrugalError
from app.core.messages import Message, text_of
from app.core.records import approvals, threads
from app.core.session import Session
from app.core.state import Route, State, new_memory, new_turn
from app.core.text import language_of
from nodes.common import Step, go, say

STRIKES_TO_HAND_OFF = 3


async def receive(state: State, session: Session) -> Step:
    kit, ids = session.kit, [message.id for message in state["messages"]]
    last = state["memory"].get("last_shown")
    known = ids.index(last) + 1 if last in ids else 0
    try:
        new = [_checked(message, session) for message in state["messages"][known:]]
        thread = await kit.db.run(threads.receive, session.who, session.thread, kit.name, new)
    except FrugalError as refusal:
        before = [RemoveMessage(REMOVE_ALL_MESSAGES), *state["messages"][:known]]
        return go(END, messages=before, turn=new_turn(error=str(refusal)), report={})

    question = "" if thread["answered"] else "\n".join(map(text_of, new))
    turn = new_turn(question=question, start=thread["length"], has_actions=thread["has_actions"])
    memory = new_memory(session.language, thread["length"]) | state["memory"]
    memory |= {"language": session.language, "last_shown": ids[-1] if ids else None}

    def on_to(node: str, tier: str, reason: str) -> Step:
        return go(node, turn=turn, memory=memory, route=Route(tier=tier, reason=reason, model=None))

    if thread["handed_off"] or not question:
        return on_to("reply", "none", "with staff")
    if thread["has_actions"]:
        length = thread["length"] + len(new)
        heard = await kit.db.run(approvals.hear_customer, session, question, length)
        turn["dropped"] = heard == "dropped"
        if heard == "yes":
            return on_to("verify", "strong", "checks a confirmed action")
        if heard == "no":
            turn["reply"] = say(session.say("declined"))
            return on_to("reply", "lookup", "declined an action")

    plain = kit.rules.plain(question)
    turn["troubled"] = kit.rules.has("complaint", plain)
    if kit.rules.has("wants_person", plain):
        turn["hand_off"] = "the customer asked for a person"
    elif turn["troubled"] and memory["strikes"] + 1 >= STRIKES_TO_HAND_OFF:
        turn["hand_off"] = "repeated complaints or failures"
    if turn["hand_off"]:
        turn["reply"] = say(session.say("handed_off"))
        return on_to("reply", "lookup", turn["hand_off"])
    return on_to("lookup", "none", "not routed yet")


def _checked(message: AnyMessage, session: Session) -> Message:
    if message.type != "human":
        raise FrugalError(f"Input takes the customer's messages only, not {message.type!r} ones.")
    blocks = [message.content] if isinstance(message.content, str) else message.content
    # Only words are passed on: one block that a provider refuses would spoil the thread for good.
    text = "\n".join(
        each if isinstance(each, str) else str(each.get("text", "[attachment]")) for each in blocks
    )
    limit = session.kit.settings.max_message_chars
    if not session.kit.rules.has("any_language", session.kit.rules.plain(text[:limit])):
        session.language = language_of(text[:limit]) or session.language
    if len(text) > limit:
        raise FrugalError(session.say("too_long", limit=limit))
    if not text.strip():
        raise FrugalError("The message is empty.")
    text = text.replace("\0", "").encode(errors="replace").decode()
    return {"role": "user", "content": text, "meta": {"id": message.id}}
