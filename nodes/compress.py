"""Fold old turns into notes, when that pays or the window is about to be full."""

from frugal import Kit, Message, Session, State, Update, text_of, tier_of


async def compress(state: State, session: Session, kit: Kit) -> Update:
    await kit.load_tokenizer()
    if "context" in session.settings.without:
        return {}

    async def summarise(request: list[Message]) -> str:
        reply = await session.models.complete("summary", request, session.payer, purpose="summary")
        return text_of(reply.message)

    conversation = session.conversation
    conversation.context = await kit.engine(session.who.shop).compress(
        conversation.context,
        await conversation.unread(),
        session.reader(tier_of(state)),  # the model that the router has chosen
        summary_rates=session.models.planning_rates("summary"),
        summarise=summarise,
    )
    return {}
