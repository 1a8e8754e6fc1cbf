"""Greetings, thanks and the like, which get a fixed reply where they cannot be an answer."""

from frugal.messages import Message
from frugal.routing.rules import Rules
from frugal.storage.conversation import Conversation

# Each names a word list and a phrase. Of several in one message, the first is answered.
KINDS = "browsing", "goodbye", "thanks", "greeting", "acknowledgement"
RECENT = 3  # replies in which a question may still be open


def kind_of(rules: Rules, text: str) -> str | None:
    """The kind of small talk, if the message holds nothing else."""
    return next((kind for kind in KINDS if rules.says(kind, text, *KINDS)), None)


def may_be_an_answer(conversation: Conversation) -> bool:
    """Whether a recent reply may be waiting for one. Its wording cannot tell: "ok, thanks" accepts
    "I will cancel it, then". So any reply may, except small talk and a record that code printed."""
    for at, reply in conversation.latest("reply", RECENT):
        before = conversation.since(at - 1)[0]  # the results behind a lookup's answer are asides
        if not (is_aside(reply) or (before["role"] == "tool" and is_aside(before))):
            return True
    return False


def is_aside(message: Message) -> bool:
    return bool(message.get("meta", {}).get("aside"))
