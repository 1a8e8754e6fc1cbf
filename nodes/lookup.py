"""Answer without a model (database, FAQ, answer cache), or fetch what it is sure to ask for."""

from app.core import sharing, triage
from app.core.domain import Errand
from app.core.llm.errors import ModelError, OverBudget
from app.core.session import Session
from app.core.state import Route, State
from nodes.common import Step, apologise, go, say, store
from nodes.router import choose_route


async def lookup(state: State, session: Session) -> Step:
    rules, question = session.kit.rules, state["turn"]["question"]
    answer = await triage.free_answer(session, question)
    if isinstance(answer, Errand):
        session.tab.tier = (await choose_route(state, session))["tier"]
        try:
            answer = await answer.run(session.tab.tier)
        except (ModelError, OverBudget) as error:
            return apologise(session, error)

    # A shared answer fits only where nothing that was said before could bear on it.
    before, only_question, key = state["memory"]["only_question"], None, None
    if before == "" or triage.is_small_talk(rules, question):
        only_question = before
    elif before in (None, plain := rules.plain(question)):
        only_question = plain
        if answer is None and (key := await sharing.key_for(session, question)):
            answer = await sharing.take(session, key, question)
    else:
        only_question = ""
    memory = {"only_question": only_question}

    await store(session, session.fetched)
    if answer is None:
        return go("compress", turn={"cache_key": key}, memory=memory)
    route = Route(tier=answer.tier, reason=answer.reason, model=None)
    return go("reply", turn={"reply": say(answer.text, answer.cards)}, memory=memory, route=route)
