"""For a node that may answer by itself: its update, and the edge that follows it."""

from frugal import State, answer_by_code

__all__ = ["answer_by_code", "has_reply"]


def has_reply(state: State) -> str:
    return "answered" if state["turn"]["reply"] else "unanswered"
