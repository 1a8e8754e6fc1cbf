"""The nodes that keep a conversation safe, and the edges' functions. graphs/agent.py wires them."""

from frugal.turn.act import act, after_act
from frugal.turn.approve import after_approve, approve
from frugal.turn.listen import after_listen, listen
from frugal.turn.lookup import lookup
from frugal.turn.read_ahead import read_ahead
from frugal.turn.receive import after_receive, receive
from frugal.turn.reply import after_reply, reply
from frugal.turn.step import after_agent
from frugal.turn.tools import after_tools, tools
from frugal.turn.verify import verify

__all__ = [
    "act",
    "after_act",
    "after_agent",
    "after_approve",
    "after_listen",
    "after_receive",
    "after_reply",
    "after_tools",
    "approve",
    "listen",
    "lookup",
    "read_ahead",
    "receive",
    "reply",
    "tools",
    "verify",
]
