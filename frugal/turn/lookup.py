"""Answer without a model (database, FAQ, answer cache), or fetch what the model will need."""

from frugal.answers import sharing, triage
from frugal.domain import SideQuestion
from frugal.graph.state import Route, State, Update
from frugal.kit import Kit
from frugal.models.errors import ModelError, OverBudget
from frugal.session import Session
from frugal.storage import transcript
from frugal.turn.replies import apologise
from frugal.turn.routing import choose_route
from frugal.turn.run import Run


async def lookup(state: State, session: Session, kit: Kit, run: Run) -> Update:
    question, conversation = state["turn"]["question"], session.conversation
    if conversation.pending:  # commit first, as a lookup may clear what is pending
        await conversation.commit()
    answer = await triage.free_answer(kit, session, question)
    if isinstance(answer, SideQuestion):
        session.payer.tier = (await choose_route(state, session))["tier"]
        try:
            answer = await answer.run(session.payer.tier)
        except (ModelError, OverBudget) as error:
            conversation.pending.clear()
            return apologise(session, error)

    if answer is None and (key := await sharing.key_for(kit, session, question)):
        answer = await sharing.take(session, key, question)
        run.cache_key = None if answer else key
    if answer is None:
        return {}

    if answer.tier == "lookup":  # later, the model is sent the reply without these results
        for message in conversation.pending:
            message["meta"]["aside"] = True
    is_aside = answer.reason == triage.SMALL_TALK_REASON
    reply = transcript.reply(answer.text, cards=list(answer.cards), aside=is_aside)
    route = Route(tier=answer.tier, reason=answer.reason, model=None)
    return {"turn": {"reply": reply}, "route": route}
