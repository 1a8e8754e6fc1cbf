"""What your nodes share."""

from frugal.turn.replies import answer_by_code, has_reply

__all__ = ["answer_by_code", "has_reply"]
