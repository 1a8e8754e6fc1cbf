"""One model call on the conversation, as `compress` and `truncate` have left it."""

from frugal import ModelError, OverBudget, Run, Session, State, Step, Update


async def agent(state: State, session: Session, run: Run) -> Update:
    step = Step(state, run)
    await step.prepare()
    try:
        # The call is retried, falls back to other models, and is held to the shop's budget.
        reply = await session.models.complete(
            step.tier, step.messages, session.payer, purpose="agent", **step.options
        )
        return await step.answered(reply)
    except (ModelError, OverBudget) as error:
        return step.failed(error)
