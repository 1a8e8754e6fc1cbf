"""Turns a stored thread into a case that expects the same again."""

import re
from typing import Any

import sqlalchemy as sa
import tomli_w

from frugal.actions import actions
from frugal.conversations import threads
from frugal.evals.cases import says
from frugal.messages import Message, ToolCall, calls_in, text_of
from frugal.storage import transcript
from frugal.values import leaves

HEAD = """\
# It expects the thread's actions, and the numbers that its replies took from tools.
# It holds a customer's own words: read it before you commit it.
"""
CHANGED = """\
# The thread changed the data, so this case will not start as the thread did. Point it at a record
# that is still as that one was or, on the sample data, add `fresh = true`.
"""
DECIDED = "done", "failed", "rejected"
_NUMBER = re.compile(r"[A-Za-z]*\d[\dA-Za-z]+(?:\.\d+)?")


def case_from(connection: sa.Connection, shop: str, thread: str) -> str:
    """As TOML. Reads are not expected, since another model may need other ones."""
    about = threads.require(connection, shop, thread)
    taken = actions.find(connection, shop=shop, thread=thread)
    by_staff = {each["id"] for each in taken if actions.outcome(connection, each)["decided_by"]}
    turns: list[tuple[dict[str, Any], list[Message]]] = []
    for message in transcript.read(connection, shop, thread):
        kind, meta = transcript.kind_of(message), message.get("meta", {})
        if kind == "user":
            turns.append(({"say": text_of(message)}, []))
        elif meta.get("notice") in by_staff and meta.get("status") in DECIDED:
            turns.append(({"staff": "reject" if meta["status"] == "rejected" else "approve"}, []))
        elif turns and kind != "abandoned" and "staff" not in meta:
            turns[-1][1].append(message)

    fetched, acts = "", {"hand_off", *(action["tool"] for action in taken)}
    for turn, messages in turns:
        fetched += " ".join(text_of(each) for each in messages if each["role"] == "tool")
        replies = [each for each in messages if transcript.kind_of(each) == "reply"]
        numbers = _NUMBER.findall(" ".join(map(transcript.for_customer, replies)))
        expected = {
            "calls": [_expected(call) for call in calls_in(*messages) if call.tool in acts],
            "reply_has": [each for each in dict.fromkeys(numbers) if says(fetched, each)],
            "waiting": any(each["meta"].get("status") == "waiting" for each in replies),
        }
        turn |= {name: value for name, value in expected.items() if value}
    case = {"name": thread, "domain": about["domain"], "shop": shop}
    case |= {"customer": about["customer"] or "", "turn": [turn for turn, _ in turns]}
    has_changed_data = any(action["status"] == "done" for action in taken)
    return HEAD + CHANGED * has_changed_data + tomli_w.dumps({"case": [case]})


def _expected(call: ToolCall) -> dict[str, Any]:
    """Without prose, which no model would word the same way twice."""
    kept = {
        name: value
        for name, value in call.arguments.items()
        if all(leaf is not None and " " not in str(leaf) for _, leaf in leaves(value))
    }
    return {"tool": call.tool, "arguments": {} if call.tool == "hand_off" else kept}
