"""What the customer has said before. An answer that was not written for this conversation fits
only if nothing there could change it, as "I live in Canada" changes "What does it cost?"."""

from itertools import pairwise

from frugal.answers.small_talk import is_aside
from frugal.messages import text_of
from frugal.storage import transcript
from frugal.storage.conversation import Conversation

LONGEST_OPENING = 40  # messages of any kind


def earlier_messages(conversation: Conversation) -> list[str] | None:
    """The customer's messages before the latest, without small talk. None for a conversation
    that is long, or was forked or edited."""
    latest = max((at for at, _ in conversation.latest("user")), default=0)
    if conversation.first or latest > LONGEST_OPENING:
        return None
    messages = conversation.since(0)[: latest + 1]
    if any(each.get("meta", {}).keys() & {"abandoned", "edited"} for each in messages):
        return None
    return [
        text_of(message)
        for message, following in pairwise(messages)
        if message["role"] == "user"
        and not (transcript.kind_of(following) == "reply" and is_aside(following))
    ]
