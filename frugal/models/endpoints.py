"""Each role's endpoints, from the settings, the environment and the user's own chat models.

An endpoint is one model at one provider: where it is, its key, and what it needs (presets.toml).
"""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from frugal.errors import FrugalError
from frugal.models.errors import ADVICE, Fault
from frugal.settings.models import OLLAMA_PORT, Choice, Effort, ModelSettings, Provider, Role

PRESETS = tomllib.loads(Path(__file__).with_name("presets.toml").read_text("utf-8"))
STAND_IN = "stand-in"
DEFAULT_MODELS = {"cheap": "gpt-6-luna", "strong": "gpt-6.1-sol"}
BORROWS = {"summary": "cheap", "verifier": "strong"}  # unless they name a model of their own
VARIABLES = {"cheap": "CHEAP", "strong": "STRONG", "embeddings": "EMBEDDING"}  # FRUGAL_*_MODEL
_URL = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[^\s?#]*)?", re.IGNORECASE)


@dataclass(eq=False)
class Endpoint:
    """The roles that use an endpoint share what is learned about it."""

    provider: str
    model: str
    url: str = ""
    key_env: str = ""
    key: str = field(default="", repr=False)
    deployment: str = ""
    traits: dict[str, Any] = field(default_factory=dict)  # from presets.toml, or learned
    given: Any = field(default=None, repr=False)  # the user's own chat model, if it is one
    resting_until: float = 0  # after a failure, it is tried last until then

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def address(self) -> str:
        """Under which what is learned of its cache is stored."""
        return f"{self.name} {self.host}"

    @property
    def api(self) -> str:
        """ "chat", "responses", "anthropic", or "other" for a chat model of an unknown kind."""
        return str(self.traits.get("api", "chat"))

    @property
    def key_headers(self) -> dict[str, str]:
        if self.api == "anthropic" or not self.key:
            return {"x-api-key": self.key} if self.key else {}
        also = {self.traits["key_header"]: self.key} if "key_header" in self.traits else {}
        return {"authorization": f"Bearer {self.key}"} | also

    def explain(self, fault: Fault) -> str:
        advice = ADVICE[fault.kind].format(key=self.key_env or "the provider's key")
        where = f" at {self.host}" if self.url else ""
        detail = f" ({fault.detail})" if fault.detail else ""
        return f"{self.model}{where} {advice}{detail}."


@dataclass(frozen=True)
class Chain:
    """A role's model, then its fallbacks."""

    options: dict[Endpoint, dict[str, Any]]  # what is added to each one's requests
    max_tokens: int
    effort: Effort

    @property
    def endpoints(self) -> list[Endpoint]:
        return list(self.options)


def resolve(
    settings: ModelSettings, chat_models: Mapping[str, Any] | None = None
) -> dict[str, Chain]:
    """`chat_models` maps a role to a chat model, or to a list of one and its fallbacks."""
    usual, given = _usual_provider(settings), _given_by_role(chat_models or {})
    roles = dict.fromkeys([*DEFAULT_MODELS, *BORROWS, *given], Role()) | settings.roles
    for name, word in VARIABLES.items():
        if model := variable(f"FRUGAL_{word}_MODEL"):
            roles[name] = roles.get(name, Role()).model_copy(update={"model": model})
    lender = given.get("strong") or given.get("cheap")  # to the roles that name no model
    if given and usual == STAND_IN:  # the stand-in never answers beside a real model
        lender = lender or next(iter(given.values()))
        roles.pop("embeddings", None)
        roles = {name: Role(max_tokens=r.max_tokens, effort=r.effort) for name, r in roles.items()}
    known: dict[tuple[str, str], Endpoint] = {}

    def endpoint(choice: Choice, role: str) -> Endpoint:
        provider = STAND_IN if usual == STAND_IN else choice.provider or usual
        made = _configured(provider, choice, BORROWS.get(role, role), settings)
        return known.setdefault((made.name, made.deployment), made)

    chains: dict[str, Chain] = {}
    for name, role in roles.items():
        is_cheap = BORROWS.get(name, name) == "cheap"
        chain = Chain({}, 800, "none") if is_cheap else Chain({}, 2000, "low")
        has_own = role.model or role.provider or role.deployment or name == "embeddings"
        if name in given or (lender and not has_own and name not in BORROWS):
            options = {each: dict[str, Any]() for each in given.get(name) or lender or ()}
        elif name in BORROWS and not has_own:
            chain = chains[BORROWS[name]]
            first = chain.endpoints[0]
            options = chain.options | {first: chain.options[first] | role.options}
        else:
            options = {endpoint(role, name): role.options}
        for fallback in role.fallbacks:
            options.setdefault(endpoint(fallback, name), fallback.options)
        if name == "embeddings" and len({each.model for each in options}) > 1:
            cure = "Give models.roles.embeddings fallbacks with the same model only."
            raise FrugalError(f"Vectors of different models cannot be compared. {cure}")
        own = role.model_dump(include={"max_tokens", "effort"}, exclude_none=True)
        chains[name] = replace(chain, options=options, **own)
    return chains


def variable(name: str) -> str:
    return os.getenv(name, "").strip()


def _usual_provider(settings: ModelSettings) -> str:
    """For the roles that name none."""
    url = variable("OPENAI_BASE_URL")
    if settings.provider:
        return settings.provider
    if variable("HOLYSHEEP_API_KEY") and (not url or _preset_at(url) == "holysheep"):
        return "holysheep"
    if url or variable("OPENAI_API_KEY"):
        return "openai"
    return next((role.provider for role in settings.roles.values() if role.provider), STAND_IN)


def _configured(provider: str, choice: Choice, role: str, settings: ModelSettings) -> Endpoint:
    own = settings.providers.get(provider, Provider())
    url, key_env, key = _access(provider, own, settings)
    # Traits follow the URL: a relay that is reached by OpenAI's variables is not OpenAI.
    traits = dict(PRESETS["providers"].get(provider, {}) if provider != "openai" else {})
    traits |= PRESETS["providers"].get(_preset_at(url), {})
    traits |= {"api": own.api} if own.api else {}
    model = choice.model or choice.deployment
    if not model and role in DEFAULT_MODELS:
        model = traits.get(role, DEFAULT_MODELS[role])
    if not model:
        other = f" Or set FRUGAL_{role.upper()}_MODEL." if role in DEFAULT_MODELS else ""
        raise FrugalError(f"models.roles.{role} needs a `model`, and so do its fallbacks.{other}")
    traits |= family_traits(model)
    if provider == "openai" and OLLAMA_PORT in url:
        provider = "ollama"  # so that it is not billed at a list price
    return Endpoint(provider, model, url, key_env, key, choice.deployment, traits)


def _given_by_role(chat_models: Mapping[str, Any]) -> dict[str, list[Endpoint]]:
    if "embeddings" in chat_models:
        raise FrugalError("`models` takes chat models only. Use [models.roles.embeddings].")
    listed = {role: c if isinstance(c, Sequence) else [c] for role, c in chat_models.items() if c}
    made = {id(chat): _given(chat) for chats in listed.values() for chat in chats}
    return {role: [made[id(chat)] for chat in chats] for role, chats in listed.items()}


def _given(chat: Any) -> Endpoint:
    """For a LangChain chat model that the user built. Its own settings stand."""
    if not hasattr(chat, "astream"):
        raise FrugalError(f"`models` takes LangChain chat models, not {type(chat).__name__}.")
    kinds = {kind.__name__ for kind in type(chat).__mro__}
    api = "anthropic" if "ChatAnthropic" in kinds else "other"
    api = "chat" if "BaseChatOpenAI" in kinds else api
    # Its SDK's own retries may be billed, and the ledger would never hear of them.
    changes: dict[str, Any] = {"max_retries": 0} if api == "anthropic" else {}
    if api == "chat" and chat.root_async_client:
        client = chat.root_async_client.with_options(max_retries=0)
        changes |= {"root_async_client": client, "async_client": client.chat.completions}
    if api == "chat" and chat.stream_usage is None:  # else only OpenAI's own streams carry usage
        changes["stream_usage"] = True
    chat = chat.model_copy(update=changes) if changes else chat
    said = chat._get_ls_params()  # how LangChain names any chat model in its traces
    url = str(getattr(chat, "openai_api_base", None) or "")
    provider = "ollama" if OLLAMA_PORT in url else said.get("ls_provider", "")
    model = said.get("ls_model_name") or type(chat).__name__
    about_history = "begins_thinking", "binds_thinking", "mistral"
    traits = {name: value for name, value in family_traits(model).items() if name in about_history}
    return Endpoint(provider, model, url, traits=traits | {"api": api}, given=chat)


def family_traits(model: str) -> dict[str, Any]:
    families = (f for f in PRESETS["families"] if re.search(f["match"], model, re.IGNORECASE))
    return {name: value for family in families for name, value in family.items()}


def _preset_at(url: str) -> str:
    if OLLAMA_PORT in url:
        return "ollama"
    origin = url.lower().split("/")[:3]
    for name, preset in PRESETS["providers"].items():
        if "key_env" in preset and preset.get("base_url", "").split("/")[:3] == origin:
            return str(name)
    return "azure" if origin[-1].endswith(".openai.azure.com") else ""


def _access(provider: str, own: Provider, settings: ModelSettings) -> tuple[str, str, str]:
    """The base URL, the name of the key's variable, and the key."""
    if provider == STAND_IN:
        return f"http://{STAND_IN}/v1", "", ""
    if provider not in (names := [*PRESETS["providers"], *settings.providers]):
        raise FrugalError(
            f"There is no provider {provider!r}. Use one of {', '.join(names)}, "
            f"or describe it under [models.providers.{provider}]."
        )
    preset = PRESETS["providers"].get(provider, {})
    url_env = "" if own.base_url else preset.get("url_env", "")
    url = (own.base_url or variable(url_env) or preset.get("base_url", "")).rstrip("/")
    if not _URL.fullmatch(url):
        where = url_env or f"models.providers.{provider}.base_url"
        raise FrugalError(f"{where} must be a plain URL such as https://example.com/v1.")
    key_env = own.key_env or preset.get("key_env", "")
    key = variable(key_env)
    may_be_keyless = url_env == "OPENAI_BASE_URL" and _preset_at(url) in ("", "ollama")
    if key_env and not key and not may_be_keyless:
        raise FrugalError(f"The provider {provider} has no key. Set {key_env} in .env.")
    if not re.fullmatch(r"[!-~]*", key):
        raise FrugalError(f"{key_env} has a space or a non-ASCII character. Paste the key again.")
    url = re.sub(r"/(chat/completions|responses|messages)$", "", url)
    return url + ("" if urlsplit(url).path else preset.get("path", "")), key_env, key
