import json

import pytest
from langchain_core.messages import HumanMessage

from app.domains.shop.backend import backend_for
from frugal.actions import actions, intent
from frugal.errors import ToolError
from frugal.tools.tool import WORDS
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
    """Plays the cheap model that says what a message means: `true` names the statements that hold,
    and None is a provider that gives no answer."""

    class Meaning:
        true, cases = "", []

    def rules(request):
        question, case = (request["messages"][at]["content"] for at in (0, -1))
        if not question.startswith(intent.INSTRUCTIONS):
            return model(request)
        Meaning.cases.append(case)
        asked = json.loads(question.rpartition("JSON schema: ")[2])["properties"]
        found = Meaning.true is not None and {name: name in Meaning.true.split() for name in asked}
        return {"role": "assistant", "content": json.dumps(found)}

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


@pytest.fixture
def telco(agent, say, model):
    """A business whose tools have no plans. `outcome` is what its next writes return or raise."""

    class Telco:
        calls, outcome = [], {"reference": "R-1"}
        lines = {name: {"line_id": name, "plan": "basic"} for name in ("L1", "L2")}

        async def ask(*calls, thread="t"):
            """The strong model makes these calls, each with its words."""
            model.then([(name, {WORDS: f"Words {list(a.values())}."} | a) for name, a in calls])
            return await say("I want my money back", thread)

        async def credit(amount, thread="t", reason="outage"):
            await Telco.ask(
                ("issue_credit", {"amount_eur": amount, "reason": reason}), thread=thread
            )
            return await say("yes", thread)

    def write(session, *arguments):
        Telco.calls.append(arguments)
        Telco.key = session.action_key
        if isinstance(Telco.outcome, Exception):
            raise Telco.outcome
        return Telco.outcome

    @agent.kit.tools.add(read_only=True, personal=True)
    def get_line(session, id: str):
        if id not in Telco.lines:
            raise ToolError("No such line.")
        return dict(Telco.lines[id])

    @agent.kit.tools.add(needs="customer", amount="amount_eur")
    def issue_credit(session, amount_eur: float | None = None, reason: str = ""):
        return write(session, amount_eur)

    @agent.kit.tools.add(needs="customer")
    def change_plan(session, line_id: str, plan: str):
        Telco.lines[line_id]["plan"] = plan
        return write(session, line_id, plan)

    @agent.kit.tools.add(needs="customer", says={"en": "Bar {line_id}.", "de": "Sperre {line_id}."})
    def bar_line(session, line_id: str):
        return write(session, line_id)

    @agent.kit.tools.add(needs="nothing")
    def resend_invoice(session, month: str):
        return write(session, month)

    @agent.kit.tools.add()
    def close_account(session, account_id: str):
        return write(session, account_id)

    return Telco
