"""`frugal doctor`: try the set-up and each model, and say what to mend."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, closing
from typing import Any, Literal, NamedTuple

import typer

from frugal import notifications
from frugal.cli.options import AsJson, open_kit, synchronous
from frugal.cli.output import print_result
from frugal.context import tokens
from frugal.cost.meter import Payer, total
from frugal.domain import domain_names
from frugal.errors import FrugalError
from frugal.messages import Message, asking, calls_in, result_message, tool_call, tool_schema
from frugal.models.client import Models
from frugal.models.endpoints import Endpoint
from frugal.models.errors import ModelError, OverBudget
from frugal.settings import Settings, load_settings
from frugal.storage.database import Database

SLOW_SECONDS = 10
TOOLS_TOKENS = 2000  # room for a domain's tools, which the window does not count
CACHED_TOKENS = 4500  # Gemini caches nothing under 4,096
FILLER, FILLER_TOKENS = "There is nothing to do. ", 6  # in any model's vocabulary
TOOL = tool_schema("get_weather", "The weather in a city now.", {"city": {"type": "string"}})
ESTIMATED = "Counts are estimates. Set TIKTOKEN_CACHE_DIR to a folder that holds o200k_base."
NO_PROVIDER = "None is set, so the rule-based stand-in answers. Set OPENAI_API_KEY in .env."


class Finding(NamedTuple):
    status: Literal["ok", "warn", "fail"]
    check: str
    detail: str


Findings = AsyncIterator[tuple[str, Finding]]  # each with its subject


def finding(check: str, holds: object, good: str, cure: str, *, vital: bool = False) -> Finding:
    if holds:
        return Finding("ok", check, good)
    return Finding("fail" if vital else "warn", check, cure)


@synchronous
async def doctor(as_json: AsJson = False) -> None:
    """Check the settings, tools, `notify` and models. It makes three paid calls to each model."""
    settings, has_failed = load_settings(), False
    for check in _setup, _tools, _notify:
        async for subject, found in check(settings):
            has_failed |= found.status == "fail"
            line = f"{found.status:4}  {subject}  {found.check}: {found.detail}"
            print_result({"subject": subject, **found._asdict()}, line, as_json)
    raise typer.Exit(has_failed)


async def _setup(settings: Settings) -> Findings:
    with closing(Database(settings.database)) as db:
        async with aclosing(Models(settings, db)) as models:
            with db.begin():
                yield "setup", Finding("ok", "settings", "They are valid, and the database opens")
            yield "setup", finding("tokenizer", tokens.load(), "o200k_base is loaded", ESTIMATED)
            if models.is_stand_in:
                yield "setup", Finding("warn", "provider", NO_PROVIDER)
                return
            for endpoint in models.endpoints:
                async for found in examine(models, endpoint):
                    yield endpoint.name, found


async def _tools(settings: Settings) -> Findings:
    for domain in domain_names(settings):
        try:
            async with open_kit(domain) as kit:
                missing = await kit.connect()
        except FrugalError as error:
            missing = str(error)
        else:
            for remark in kit.toolbox.remarks:
                yield domain, Finding(*remark)
        if missing:
            yield domain, Finding("fail", "tools", missing)


async def _notify(settings: Settings) -> Findings:
    for shop, own in settings.shops.items():
        for number, address in enumerate(own.notify, 1):
            text, check = f"Shop {shop}: a test from `frugal doctor`.", f"notify {number}"
            try:
                notifications.send(settings, address, secrets.token_hex(16), shop, "test", text, {})
                yield shop, Finding("ok", check, f"It took a test, linked to {settings.public_url}")
            except FrugalError as error:
                yield shop, Finding("fail", check, str(error))


async def examine(models: Models, endpoint: Endpoint) -> AsyncIterator[Finding]:
    """Try one model on its own, with a few small paid calls."""
    roles = [role for role, chain in models.chains.items() if endpoint in chain.endpoints]
    await models.prepare()
    price = models.pricing(endpoint).rates()
    listed = price and f"${price.plain:.4g} in, ${price.cached:.4g} cached, ${price.output:.4g} out"
    cure = f'Unknown, so costs are too. Add [models.prices."{endpoint.model}"].'
    yield finding("price", price, f"{listed}, per million tokens", cure)

    alone = models.only(roles[0], endpoint)
    await alone.chats.open(endpoint)  # our own start-up is not the provider's latency

    async def ask(messages: list[Message], **options: Any) -> tuple[Message, Payer]:
        payer = Payer("(doctor)", "")
        if roles[0] == "embeddings":
            return {"vectors": await alone.embed(["ping"], payer)}, payer
        reply = await alone.complete(roles[0], messages, payer, purpose="doctor", **options)
        return reply.message, payer

    step = "connection"
    try:
        _, plain = await ask([{"role": "user", "content": "Reply with the word OK."}])
        seconds = time.time() - plain.started
        yield Finding("ok", step, f"The endpoint, key and model work, for {', '.join(roles)}")
        cure = f"{seconds:.1f} s for one word. Lower the role's effort, or use a nearer endpoint."
        yield finding("latency", seconds < SLOW_SECONDS, f"{seconds:.2f} s", cure)
        if roles[0] == "embeddings":
            return

        step = "tools"
        # A prefix of its own, so that a hit can only come from this run's first request.
        # A local server may cut a long request in silence, so it is sent the longest.
        is_local = models.settings.is_local(endpoint.provider)
        reply_tokens = max(models.chains[role].max_tokens for role in roles)
        longest = models.context.window + TOOLS_TOKENS + reply_tokens
        size = max(CACHED_TOKENS, longest if is_local else 0)
        filler = FILLER * (size // FILLER_TOKENS + 1)
        asked: list[Message] = [
            {"role": "system", "content": "\n".join([secrets.token_hex(8), filler])},
            {"role": "user", "content": "Use the tool: what is the weather in Paris?"},
        ]
        message, first = await ask(asked, tools=[TOOL])
        called = [call.tool for call in calls_in(message)]
        # The agent also sends calls that code made up, which some providers refuse.
        call = tool_call("get_weather", {"city": "Paris"})
        asked += [asking(call), result_message(call, "Sunny.")]
        _, streamed = await ask(asked, tools=[TOOL], on_text=lambda _: None)
    except (ModelError, OverBudget) as error:
        yield Finding("fail", step, str(error))
        return
    if is_local:
        read = total("input_tokens", first.meter)
        cure = f"The server read only {read} of {size} tokens. Raise its context length"
        cure += f" (OLLAMA_CONTEXT_LENGTH={size + 1000}), or lower context.window."
        yield finding("context", read >= longest, f"It reads {read} tokens", cure, vital=True)
    cure = "It called no tool. Choose a model that can, or turn on tool calling in its server."
    only_writes = set(roles) <= {"summary", "verifier"}
    yield finding(step, "get_weather" in called, "It calls tools", cure, vital=not only_writes)
    cure = "Some replies come without usage, so the meter estimates. Try another endpoint."
    reported = not total("estimated", plain.meter, streamed.meter)
    yield finding("usage", reported, "Reported, also in streams", cure)
    cached = total("cached_tokens", streamed.meter)
    cure = (
        "A repeated prefix was not read from a cache. Try once more, then use an endpoint that "
        "caches (for Claude, anthropic or openrouter), or give this model a price without `cached`."
    )
    yield finding("caching", cached, f"{cached} tokens of a repeated prefix were cached", cure)
    if cached and endpoint is models.chains[roles[0]].endpoints[0]:
        rates = models.planning_rates(roles[0])
        rule = f"Prefixes of {rates.least_prefix:g} tokens or more are kept {rates.lifetime:g} s"
        yield Finding("ok", "cache rule", f"{rule}; {rates.warm:.0%} of new threads start warm")
