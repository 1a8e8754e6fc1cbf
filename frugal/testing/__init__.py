"""A provider that needs no key: OpenAI's wire protocol, with answers made by rules."""

from frugal import project
from frugal.testing.chat import Chat, Stop
from frugal.testing.provider import BASE_URL, StandIn
from frugal.testing.rules import about_action

__all__ = ["BASE_URL", "Chat", "StandIn", "Stop", "for_domain"]


def for_domain(name: str) -> StandIn:
    """With the rules of the domain's `stand_in` module, if it has one. Its `reply` takes a
    chat-completions request, and gives an assistant message, or None for the generic rules."""
    if own := project.part(name, "stand_in"):
        return StandIn(lambda request: Chat(request).reply(about_action) or own.reply(request))
    return StandIn()
