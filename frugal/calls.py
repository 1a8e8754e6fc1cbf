"""What is done before and after each call of the agent's model: in the graph, in the middleware
and in a replay alike."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from frugal.context.engine import Context, Engine
from frugal.context.tokens import schema_tokens
from frugal.cost.savings import Request
from frugal.learning import schemas
from frugal.learning.tallies import Tallies
from frugal.messages import Message, words_of
from frugal.rates import Reader

# Tool calls that exist only because of a layer, and so count against its saving.
LAYER_OF_TOOL = {"recall": "context", schemas.LOAD_TOOLS: "schemas"}


class Prepared(NamedTuple):
    reader: Reader
    context: Context  # to keep for the next call
    messages: list[Message]
    tools: Sequence[schemas.Schema]
    left_out: int  # tokens of the conversation that are not sent
    held_back: int  # tokens of tool schemas that are not sent
    is_repeated: bool  # its start was sent before, so the provider should have that cached


def before_call(
    engine: Engine,
    context: Context,
    reader: Reader,
    learned: Tallies | None = None,
    proposal: str = "",
    *,
    whole: bool = False,
) -> Prepared:
    """The request for this model (the reader), once `compress` and `truncate` have run. Without
    `learned`, every tool's schema is sent. `proposal` is the write that the cheap model has just
    passed up, if any. With `whole`, no message is left out as unused."""
    repeated = engine.repeated_tokens(context, reader)
    context = context if whole else engine.for_reader(context, reader, proposal)
    messages, sizes = engine.request(context), engine.explain(context)
    tools = schemas.offered(learned, engine.tools, messages, reader.rates, proposal)
    held_back = 0 if tools == engine.tools else engine.tool_tokens - schema_tokens(tools)
    is_repeated = bool(repeated) and not held_back
    left_out = sizes["raw_tokens"] - sizes["tokens"]
    return Prepared(reader, context, messages, tools, left_out, held_back, is_repeated)


def after_call(
    prepared: Prepared, reply: Message, paid: Mapping[str, Any], *, passed_up: bool = False
) -> Request:
    """The call, for the estimate of savings. `paid` has the meter's totals for its attempts."""
    attempts = max(paid["model_calls"], 1)
    called = {call["function"]["name"] for call in reply.get("tool_calls") or ()}
    layers = set(map(LAYER_OF_TOOL.get, called))
    return Request(
        tier=prepared.reader.name,
        input_tokens=paid["input_tokens"] // attempts,
        cached_tokens=paid["cached_tokens"] // attempts,
        output_tokens=paid["output_tokens"] // attempts,
        usd=(paid["usd"] or 0) / attempts,
        left_out=prepared.left_out,
        held_back=prepared.held_back,
        was_missed=prepared.is_repeated and not paid["cached_tokens"],
        caused_by="routing" if passed_up else layers.pop() if len(layers) == 1 else None,
        proposal=words_of(reply) if passed_up and "pass_up" not in called else "",
    )
