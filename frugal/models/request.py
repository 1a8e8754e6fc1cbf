"""A request, the parameters that each endpoint wants for it, and mending those that it refuses."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from frugal.cost.meter import Payer
from frugal.messages import Message
from frugal.models.endpoints import Endpoint
from frugal.models.errors import Fault
from frugal.settings.models import Effort

log = logging.getLogger(__name__)

Json = dict[str, Any]
OnText = Callable[[str | None], None]  # gets text as it comes, and None when that text is void

# Providers count reasoning against the output cap. These tokens are added to it, by effort.
REASONING_ROOM = {"none": 0, "minimal": 3000, "low": 3000, "medium": 6000}
MOST_REASONING_ROOM = 12_000
_EFFORTS = get_args(Effort)
_OPTIONAL = {"reasoning_effort", "stream_options", "enable_thinking", "thinking", "include"}
# How a model gives itself away, if a relay has renamed it.
_DEMANDS = {
    "binds_thinking": r"(?i)signature.*thinking",
    "mistral": r"(?i)tool.?call.?id|after role",
}
_CAPS = "max_tokens", "max_completion_tokens"
_CAP_FIELDS = "max_tokens", "max_output_tokens", "num_predict"  # of LangChain's chat models


@dataclass
class Request:
    purpose: str
    payer: Payer
    messages: Sequence[Message]
    max_tokens: int = 0  # of the reply, reasoning apart
    effort: Effort = "none"
    tools: Sequence[Json] = ()
    tool_choice: str | Json | None = None
    prefer: str | None = None  # the model that this tool loop is on
    keep: bool = True  # whether staff may read it later; not if it has another thread's words
    on_text: OnText | None = None
    shrink: Callable[[], Sequence[Message]] | None = None  # gives fewer messages after an overflow
    embeds: bool = False  # it asks for each message's vector, and not for a reply
    options: Json = field(default_factory=dict)  # what the role adds for the endpoint being tried


def output_cap(endpoint: Endpoint, request: Request) -> int:
    """Reasoning included."""
    if request.embeds:
        return 0
    if endpoint.given:
        return _cap_of_given(endpoint.given, request)
    if chosen := next(filter(None, map(request.options.get, (*_CAPS, "max_output_tokens"))), 0):
        return int(chosen)
    traits = endpoint.traits
    effort = _effort(endpoint, request.effort)
    if "no_reasoning" in traits and not traits["no_reasoning"].keys() & traits.get("refused", ()):
        effort = effort or request.effort
    elif not effort:  # the model chooses
        effort = "low" if traits.get("thinks") else "none"
    return request.max_tokens + REASONING_ROOM.get(effort, MOST_REASONING_ROOM)


def bound(chat: Any, endpoint: Endpoint, request: Request) -> Any:
    """With the tools. The user's own is also held to the output that the budgets allowed for."""
    if endpoint.given and (field := _cap_field(chat)):
        chat = chat.model_copy(update={field: _cap_of_given(chat, request)})
    if not request.tools or endpoint.traits.get("takes_no_tools"):
        return chat
    choice = request.tool_choice
    if choice == "none" and endpoint.api in ("anthropic", "other"):
        # Their `bind_tools` may take "none" for the name of a tool.
        choice = {"type": "none"} if endpoint.api == "anthropic" else None
    try:
        return chat.bind_tools(request.tools, **{"tool_choice": choice} if choice else {})
    except NotImplementedError:
        log.warning("%s has no bind_tools, so it is not told of any tool.", endpoint.model)
        endpoint.traits["takes_no_tools"] = True
        return chat


def _cap_field(chat: Any) -> str:
    return next((name for name in _CAP_FIELDS if hasattr(chat, name)), "")


def _cap_of_given(chat: Any, request: Request) -> int:
    """Its own cap stands. One that is the model's maximum is only its class's default."""
    own, most = getattr(chat, _cap_field(chat), 0), (chat.profile or {}).get("max_output_tokens")
    if own and own > 0 and own != most:
        return int(own)
    reasons = any(getattr(chat, name, 0) for name in ("reasoning_effort", "reasoning", "thinking"))
    cap = request.max_tokens + (MOST_REASONING_ROOM if reasons else REASONING_ROOM["low"])
    return min(cap, int(most or cap))


def parameters(endpoint: Endpoint, request: Request) -> Json:
    """Keyword arguments for the endpoint's chat model."""
    traits, refused = endpoint.traits, endpoint.traits.get("refused", ())
    asked, stream = Json(), request.on_text is not None
    if endpoint.api != "other" and not stream:
        asked["stream"] = False  # else LangChain streams whenever the graph has a listener
    if endpoint.given:
        return asked
    if endpoint.api == "chat" and stream:
        asked["stream_options"] = {"include_usage": True}
    cap, extra = output_cap(endpoint, request), dict[str, Any]()
    if endpoint.api == "responses":
        # Nothing is stored at the provider, so reasoning has to come back in the reply.
        asked |= {"max_tokens": max(cap, 16), "store": False}
        if traits.get("thinks"):
            asked["include"] = ["reasoning.encrypted_content"]
    else:
        asked[traits.get("cap", "max_tokens") if endpoint.api == "chat" else "max_tokens"] = cap
    if request.effort == "none" and "no_reasoning" in traits:
        extra = traits["no_reasoning"]
    elif effort := _effort(endpoint, request.effort):
        asked["reasoning_effort"] = effort
    extra = {name: value for name, value in extra.items() if name not in refused}
    asked |= {"model": endpoint.deployment or endpoint.model, "extra_body": extra | request.options}
    return {name: value for name, value in asked.items() if name not in refused}


def _effort(endpoint: Endpoint, wanted: Effort) -> str:
    """The least level that the model has at or above the one wanted, or "" to send none."""
    traits, levels = endpoint.traits, endpoint.traits.get("efforts")
    is_switched_off = wanted == "none" and "no_reasoning" in traits
    if not levels or is_switched_off or "reasoning_effort" in traits.get("refused", ()):
        return ""
    enough = (level for level in _EFFORTS[_EFFORTS.index(wanted) :] if level in levels)
    return str(next(enough, levels[-1]))


def mend(endpoint: Endpoint, request: Request, fault: Fault) -> bool:
    """Relays and new models refuse what presets cannot foresee. Change the endpoint's traits to
    suit the complaint, and say whether the request is worth sending again."""
    traits, complaint = endpoint.traits, fault.detail
    for trait, wording in _DEMANDS.items():
        if fault.kind == "rejected" and trait not in traits and re.search(wording, complaint):
            traits[trait] = True
            return True
    if endpoint.given or request.embeds:
        return False
    if fault.kind == "missing" and traits.get("tried_responses") and endpoint.api == "responses":
        traits["api"] = "chat"
        return True
    if fault.kind != "rejected":
        return False
    named = set(re.findall(r"\w+", complaint.replace("reasoning.effort", "reasoning_effort")))
    effort, cap = _effort(endpoint, request.effort), traits.get("cap", "max_tokens")
    if "/responses" in complaint and endpoint.api == "chat" and "tried_responses" not in traits:
        traits |= {"api": "responses", "tried_responses": True}
    elif "reasoning_effort to 'none'" in complaint and effort != "none":
        traits["efforts"] = ["none"]
    elif effort in ("none", "minimal") and effort in {word.lower() for word in named}:
        traits["efforts"] = [level for level in traits["efforts"] if level != effort]
    elif unwanted := (named & _OPTIONAL) - set(traits.get("refused", ())):
        traits["refused"] = {*traits.get("refused", ()), *unwanted}
    elif cap in named and re.search("support|unknown|unrecogni|extra", complaint, re.IGNORECASE):
        traits["cap"] = next(name for name in _CAPS if name != cap)
    else:
        return False
    return True
