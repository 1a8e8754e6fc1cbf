"""What the graph and the middleware both do with what has been learned."""

from collections.abc import Collection, Sequence

from frugal.learning import reads, schemas
from frugal.learning.guesses import ReadTools
from frugal.learning.schemas import Schema
from frugal.learning.tallies import Tallies
from frugal.messages import Message, text_of
from frugal.settings.learning import LearningSettings
from frugal.text import is_drawn

RECENT = 40  # messages before the turn that are looked at


def may_guess(settings: LearningSettings, thread: str, tried: Collection[object]) -> bool:
    """`tried` has the turn's guesses so far."""
    is_left_alone = is_drawn(f"alone/{thread}", settings.leave_alone)
    return not is_left_alone and len(tried) < settings.most_reads


def rough_size(messages: Sequence[Message]) -> int:
    """About the tokens that these messages take once they are shrunk."""
    return sum(len(text_of(message).encode(errors="replace")) for message in messages) // 4


def lessons(
    learned: Tallies,
    messages: Sequence[Message],
    start: int,
    tools: Sequence[Schema],
    read_tools: ReadTools,
) -> Tallies:
    """What the finished turn, `messages[start:]`, teaches. Pass it on to `absorb`."""
    messages, start = messages[max(start - RECENT, 0) :], min(start, RECENT)
    new = reads.lessons(learned, messages, start, read_tools)
    new.update(schemas.lessons(messages, start, tools))
    return new


def absorb(learned: Tallies, new: Tallies) -> None:
    learned.merge(new)
    schemas.settle(learned)
