"""The nodes that keep a conversation safe, and the edges' functions. graphs/agent.py wires them."""

from frugal.turn.act import act as act
from frugal.turn.act import after_act as after_act
from frugal.turn.act import after_approve as after_approve
from frugal.turn.act import approve as approve
from frugal.turn.act import verify as verify
from frugal.turn.listen import after_listen as after_listen
from frugal.turn.listen import listen as listen
from frugal.turn.lookup import lookup as lookup
from frugal.turn.read_ahead import read_ahead as read_ahead
from frugal.turn.receive import after_receive as after_receive
from frugal.turn.receive import receive as receive
from frugal.turn.reply import after_reply as after_reply
from frugal.turn.reply import reply as reply
from frugal.turn.step import after_agent as after_agent
from frugal.turn.tools import after_tools as after_tools
from frugal.turn.tools import tools as tools
