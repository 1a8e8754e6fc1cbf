import pytest
from langchain_core.messages import HumanMessage

from app.domains.shop.backend import backend_for
from frugal.actions import actions, intent
from frugal.turn.run import FORWARD_ONLY


@pytest.fixture
def ask(say, model):
    async def request(tool="refund_order", thread="t", order_id="1003", **arguments):
        model.then((tool, {"order_id": order_id, **arguments}))
        return await say("I want my money back", thread)

    return request


@pytest.fixture
def order(agent):
    backend = backend_for(agent.kit.db, "sample")
    return lambda id_="1003", customer="demo": backend.order(customer, id_)


@pytest.fixture
def statuses(agent):
    async def read():
        return [each["status"] for each in await agent.kit.db.run(actions.find)]

    return read


@pytest.fixture
def meaning(agent, model):
    """Plays the cheap model that says what a message means: a word, or a function of the case."""

    class Meaning:
        word, cases = "no", []

    def rules(request):
        question, case = (request["messages"][at]["content"] for at in (0, -1))
        if question not in (intent.CONFIRMS, intent.WITHDRAWS, intent.COMES_BACK):
            return model(request)
        Meaning.cases.append(case)
        word = Meaning.word(case) if callable(Meaning.word) else Meaning.word
        return {"role": "assistant", "content": word}

    agent.kit.models.provider.rules = rules
    return Meaning


@pytest.fixture
def press(agent):
    """Press a button, and get the reply."""

    async def send(target, yes, thread="t"):
        message = HumanMessage("✓", additional_kwargs={"answer": {"to": target, "yes": yes}})
        config = {"configurable": {"thread_id": f"sample/{thread}", FORWARD_ONLY: True}}
        return (await agent.graph.ainvoke({"messages": [message]}, config))["messages"][-1].text

    return send
