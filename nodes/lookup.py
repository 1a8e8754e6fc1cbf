"""Answer without a model (database, FAQ, answer cache), or fetch what it is sure to ask for."""

from zlib import crc32

from app.core.answers import sharing, triage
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

    # A shared answer fits only where nothing else has been asked that could bear on it.
    questions, key = state["memory"]["questions"], None
    is_small_talk = answer is not None and answer.reason == triage.SMALL_TALK_REASON
    if not is_small_talk:
        questions = list({*questions, crc32(rules.plain(question).encode())})[:2]
    if answer is None and len(questions) == 1 and (key := await sharing.key_for(session, question)):
        answer = await sharing.take(session, key, question)
    memory = {"questions": questions}

    if answer and answer.tier == "lookup":  # the reply says all that a model needs of these
        for message in session.fetched:
            message["meta"]["aside"] = True
    await store(session, session.fetched)
    if answer is None:
        return go("compress", turn={"cache_key": key}, memory=memory)
    route = Route(tier=answer.tier, reason=answer.reason, model=None)
    reply = say(answer.text, answer.cards, aside=is_small_talk)
    return go("reply", turn={"reply": reply}, memory=memory, route=route)
