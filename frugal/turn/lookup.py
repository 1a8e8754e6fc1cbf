"""Answer without a model (database, FAQ, answer cache), or fetch what the model will need."""

from frugal.answers import faq, sharing, triage
from frugal.domain import SideQuestion
from frugal.graph.state import Route, State, Update
from frugal.kit import Kit
from frugal.models.errors import ModelError, OverBudget
from frugal.session import Session
from frugal.turn.replies import apologise, say, store
from frugal.turn.routing import choose_route


async def lookup(state: State, session: Session, kit: Kit) -> Update:
    question = state["turn"]["question"]
    answer = await triage.free_answer(kit, session, question)
    if isinstance(answer, SideQuestion):
        session.payer.tier = (await choose_route(state, session))["tier"]
        try:
            answer = await answer.run(session.payer.tier)
        except (ModelError, OverBudget) as error:
            return apologise(session, error)

    key = None
    if answer is None and (key := await sharing.key_for(kit, session, question)):
        answer = await sharing.take(session, key, question)
    if answer is None:
        await faq.fetch_nearest(kit, session, question)
        await store(session, session.fetched)
        return {"turn": {"cache_key": key}}

    if answer.tier == "lookup":  # later, the model is sent the reply without these results
        for message in session.fetched:
            message["meta"]["aside"] = True
    await store(session, session.fetched)
    reply = say(answer.text, answer.cards, aside=answer.reason == triage.SMALL_TALK_REASON)
    route = Route(tier=answer.tier, reason=answer.reason, model=None)
    return {"turn": {"reply": reply}, "route": route}
