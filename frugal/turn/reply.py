"""Close the turn: store the reply, show the customer what is new, and account for the cost."""

from functools import partial

from langchain_core.messages import AIMessage

from frugal.actions import actions, tickets
from frugal.answers import sharing, triage
from frugal.graph.state import State, Turn, Update
from frugal.kit import Kit
from frugal.messages import Message
from frugal.routing.tiers import asks
from frugal.session import Session
from frugal.storage import transcript
from frugal.storage.conversation import Conversation
from frugal.turn.accounting import account
from frugal.turn.read_ahead import learn_from_turn
from frugal.turn.replies import ask_to_confirm
from frugal.turn.run import Run

REPORTED = "id", "tool", "text", "amount"  # of an action that waits


async def reply(state: State, session: Session, kit: Kit, run: Run) -> Update:
    turn, memory, route = state["turn"], state["memory"], state["route"]
    conversation, open_, replies = session.conversation, [], [turn["reply"]]
    if conversation.row["has_actions"]:
        open_ = await kit.db.read(actions.find, actions.OPEN, **session.place)
    waiting = [{key: e[key] for key in REPORTED} for e in open_ if e["status"] == "waiting"]
    if any(each["status"] == "proposed" for each in open_) and _may_ask_again(turn):
        replies.append(await ask_to_confirm(state, session))

    conversation.add([*run.untold, *map(transcript.reply, turn["notes"])])
    conversation.add(filter(None, replies))
    report, history = account(state, run, *await _unseen(state, conversation))
    # One commit, so that a reply is never stored without its ticket and its record.
    if turn["question"] and route["tier"] != "none":
        conversation.deferred.append(partial(transcript.mark_answered, **session.place))
    if reason := turn["hand_off"]:
        engine = kit.engine(session.who.shop)
        await conversation.commit_with(tickets.open_ticket, session, engine, reason)
    await conversation.commit()

    earlier, own = await _unseen(state, conversation)
    if key := run.cache_key:
        shared = own if _is_cacheable(state, run) else []
        await sharing.give(kit, session, key, turn["question"], shared, report["usd"])
    run.cache_key, run.report = None, report
    await learn_from_turn(state, run)

    notices, answers = _for_customer(earlier), _for_customer(own)
    shown = [*notices, *answers]
    report["notices"] = [message.content for message in notices]
    report["reply"] = "\n".join(str(message.content) for message in answers)
    report["pending"] = waiting[0] if waiting else None
    remembered = {
        "shown": conversation.length,
        "last_shown": shown[-1].id if shown else memory["last_shown"],
        "history": history,
        "waiting": waiting,
    }
    if turn["question"] and route["reason"] != triage.SMALL_TALK_REASON:
        has_asked = route["model"] and asks(kit.rules, report["reply"])
        remembered["asked_by"] = route["tier"] if has_asked else None
    closed: Update = {"closed": True, "reply": None, "notes": []}  # they are in `messages` now
    return {"messages": shown, "turn": closed, "memory": remembered, "report": report}


def after_reply(state: State) -> str:
    return "waiting" if state["memory"]["waiting"] else "done"


def _may_ask_again(turn: Turn) -> bool:
    """Whether to repeat an open prompt under the reply, so that a yes can only mean it. There is
    no need after the prompt itself or an apology, or while staff have the thread."""
    is_last = turn["reply"] and turn["reply"]["meta"].keys() & {"confirm", "failed"}
    return bool(turn["question"]) and not (is_last or turn["with_staff"] or turn["hand_off"])


async def _unseen(state: State, conversation: Conversation) -> tuple[list[Message], list[Message]]:
    """What has not reached the customer: messages from before this turn, such as staff's replies,
    and the turn's own."""
    shown, start = state["memory"]["shown"], state["turn"]["start"]
    unseen = enumerate(await conversation.read(shown), shown)
    kept = [each for each in unseen if transcript.kind_of(each[1]) != "abandoned"]
    return [each for at, each in kept if at < start], [each for at, each in kept if at >= start]


def _is_cacheable(state: State, run: Run) -> bool:
    """Whether the answer may be cached: it is complete, and drew on no earlier turn."""
    turn, context = state["turn"], run.session.conversation.context
    if not run.requests or run.is_incomplete or turn["notes"] or turn["error"] or turn["hand_off"]:
        return False
    return not context["head"] and all(each["at"] >= turn["start"] for each in context["view"])


def _for_customer(messages: list[Message]) -> list[AIMessage]:
    """The replies among these messages, with the marks that a chat page shows."""
    shown = []
    for reply in (each for each in messages if transcript.kind_of(each) == "reply"):
        text, meta = transcript.for_customer(reply), reply["meta"]
        marks = {key: each for key, each in meta.items() if key not in ("id", "aside")}
        shown.append(AIMessage(text, id=meta["id"], additional_kwargs=marks))
    return shown
