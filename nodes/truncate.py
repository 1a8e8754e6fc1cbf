"""Shrink new tool results, and keep the request within the context window."""

from frugal import Kit, Session, Update


async def truncate(session: Session, kit: Kit) -> Update:
    await kit.load_tokenizer()
    if "context" not in session.settings.without:
        conversation, engine = session.conversation, kit.engine(session.who.shop)
        conversation.context = engine.truncate(conversation.context, await conversation.unread())
    return {}
