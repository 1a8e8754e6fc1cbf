"""A tool, wherever it comes from: what the model reads of it, its traits, and how it is run."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from string import Formatter
from typing import Any

import orjson
from langchain_core.runnables.config import ensure_config, get_async_callback_manager_for_config

from frugal.errors import BadCall, MayHaveRun, ToolError
from frugal.messages import to_json
from frugal.privacy.cards import has_card, mask_result, numbers_in
from frugal.session import Session
from frugal.settings.domain import Needs, ToolSettings
from frugal.tools.fixed import CustomerKeys, Fixed, always_has_customer, fill, hide, undeclared
from frugal.tools.json_schema import Schema, paths_in, properties_of
from frugal.tools.plan import Plan
from frugal.tools.sign_in import count_attempt, sign_in
from frugal.tools.withholding import WITHHELD, Sieve

Arguments = dict[str, Any]
Call = Callable[[Session, Arguments], Awaitable[Any]]

# Every request pays for these words, once for each write.
WORDS = "customer_reads"
CALL_ASKS = "Never ask first: calling asks them to confirm."
WORDS_MEAN = (
    f"The change in the customer's language, with names and amounts. {CALL_ASKS} "
    "Call related changes together."
)
SIGNS_IN = "If a tool says to sign in, ask the customer for these details, and call this."
PLACES = "path", "query", "header", "cookie", "body"  # of an OpenAPI operation's parameters


@dataclass
class Tool:
    """The defaults are the careful ones, for a tool of which nothing is known."""

    name: str
    description: str
    parameters: Schema
    call: Call
    check: Callable[[Arguments], object]  # raises BadCall if the arguments do not fit
    server: str = ""  # the same in every process, and with no secret in it; empty for Python
    listed_as: str = ""  # its server's name for it, which a provider may not accept

    read_only: bool = False  # changes nothing, so code may call it before the model asks
    ranked: bool = False  # returns a list, best first, so the model is shown only its top
    personal: bool = True  # needs a signed-in customer, and its answers are never shared
    takes_session: bool = False  # so it finds the customer by itself

    # Who must agree to a write. None for a read, a built-in tool or a check of credentials.
    needs: Needs | None = "staff"
    has_own_needs: bool = False  # `needs` was set for this tool, so the domain's does not apply
    amount: str | None = None  # the parameter that counts against the approval limit
    says: Mapping[str, str] = field(default_factory=dict)  # the change in words, by language
    plan: Call | None = None  # takes the same arguments, and gives a Plan
    repeatable: bool = False  # a second call for the same action does no harm

    fixed: Fixed = field(default_factory=dict)
    customer_keys: CustomerKeys | None = None  # the model cannot set these
    withholds: bool = False  # what its results say of another customer, under those keys
    takes_credentials: bool = False  # visitors may call it, but only a few times
    signs_in: str | None = None  # this field of its result is who the visitor is

    def __post_init__(self) -> None:
        if self.takes_credentials:  # never guessed, and its answers are never shared
            self.read_only, self.personal = False, True
        if self.read_only or self.takes_credentials:
            self.needs = None

    def with_table(self, table: ToolSettings) -> "Tool":
        """Raises ValueError if the table names a parameter that the tool does not have."""
        fields = (name for text in table.says.values() for _, name, *_ in Formatter().parse(text))
        in_words = dict.fromkeys(name or "{}" for name in fields if name is not None)
        for name in undeclared(self.parameters, in_words | table.fixed):
            raise ValueError(f"it has no parameter {name!r}")
        if table.amount and table.amount not in paths_in(self.parameters):
            raise ValueError(f"it has no parameter {table.amount!r}")
        # An OpenAPI operation with `tenant` in both its query and its body has `body.tenant` too.
        twins = {f"{place}.{name}": v for name, v in table.fixed.items() for place in PLACES}
        twins = {name: twins[name] for name in properties_of(self.parameters) if name in twins}
        changes = {key: value for key, value in table if value and key in ToolSettings.model_fields}
        changes["fixed"] = {**self.fixed, **twins, **table.fixed}
        changes["has_own_needs"] = self.has_own_needs or bool(table.needs)
        if table.needs not in (None, "nothing"):  # whatever its server says of it
            changes |= {"read_only": False, "takes_credentials": False, "personal": True}
        elif table.signs_in:
            changes |= {"takes_credentials": True, "description": f"{self.description} {SIGNS_IN}"}
        return replace(self, **changes)

    @property
    def names(self) -> set[str]:
        """The settings may use either."""
        return {self.name, self.listed_as or self.name}

    @property
    def writes(self) -> bool:
        return self.needs is not None

    @property
    def risky(self) -> bool:
        """Whether it is confirmed and verified before it runs."""
        return self.needs in ("customer", "staff")

    @cached_property
    def is_unbound(self) -> bool:
        """Whether the model's arguments alone decide whose records it reaches."""
        is_bound = self.takes_session or always_has_customer(self.parameters, self.fixed)
        return self.personal and not (is_bound or self.takes_credentials)

    @cached_property
    def schema(self) -> dict[str, Any]:
        """What the model is offered, in OpenAI's format."""
        parameters, told = hide(self.parameters, self.fixed), self.description
        if self.risky and (self.plan or self.says):
            told = f"{told} {CALL_ASKS}"
        elif self.risky:  # the model words the change, in a parameter that the tool never gets
            words = {WORDS: {"type": "string", "description": WORDS_MEAN}}
            parameters["properties"] = parameters.get("properties", {}) | words
            parameters["required"] = [*parameters.get("required", ()), WORDS]
        function = {"name": self.name, "description": told, "parameters": parameters}
        return {"type": "function", "function": function}

    @property
    def required(self) -> list[str]:
        """The parameters that the model must give."""
        return list(self.schema["function"]["parameters"].get("required", ()))

    async def run(self, session: Session, arguments: Arguments) -> Any:
        """Call the tool, in sight of the run's callbacks and tracers."""
        arguments = self.completed(session, arguments)
        if self.takes_credentials:
            await count_attempt(session, signs_in=bool(self.signs_in))
        # Every write carries a key, and only a call without one is ever sent again.
        key = None if self.read_only else session.action_key or secrets.token_hex(6)
        keyed = replace(session, action_key=key) if self.server else session
        callbacks = get_async_callback_manager_for_config(ensure_config())
        about = {"name": self.name, "description": self.description}
        run = await callbacks.on_tool_start(
            about, to_json(arguments), name=self.name, inputs=arguments
        )
        try:
            result = await self.call(keyed, arguments)
            if self.signs_in:
                await sign_in(session, arguments, result, self.signs_in)
            if (result := self._shown(session, arguments, result)) is WITHHELD:
                raise MayHaveRun(WITHHELD)  # with it goes any sign of whether a write has worked
        except BaseException as error:
            if isinstance(error, ToolError):
                error.args = (self._shown(session, arguments, str(error)),)
            await run.on_tool_error(error)
            raise
        await run.on_tool_end(result, name=self.name)
        return result

    async def make_plan(self, session: Session, arguments: Arguments) -> Plan:
        """Without a `plan` function, the plan is the call itself, with no words."""
        completed = self.completed(session, arguments)
        if self.plan:
            plan: Plan = await self.plan(session, completed)
            return replace(plan, record=_without_cards(session, completed, plan.record))
        self.check(completed)
        return Plan("", self._from_model(arguments))

    def _from_model(self, arguments: Arguments) -> Arguments:
        """The arguments that are the model's to choose, and are meant for the tool."""
        if not isinstance(arguments, dict):
            raise BadCall("Bad arguments. They must be a JSON object.")
        shown = self.schema["function"]["parameters"].get("properties", {})
        dropped = {WORDS, *(self.fixed.keys() - shown.keys())}
        given = {name: value for name, value in arguments.items() if name not in dropped}
        return dict(self.customer_keys.strip(given)) if self.customer_keys else given

    def completed(self, session: Session, arguments: Arguments) -> Arguments:
        """What the tool is called with: the model's arguments, the fixed ones and the customer."""
        if self.personal and not (session.who.is_signed_in or self.takes_credentials):
            raise ToolError(session.say("sign_in"))
        given, customer = self._from_model(arguments), str(session.who.customer)
        return dict(fill(self.parameters, self.fixed, given, customer)) if self.fixed else given

    def _shown(self, session: Session, arguments: Arguments, result: Any) -> Any:
        """A result or an error's text, without other customers' records or payment cards."""
        if self.customer_keys and self.withholds:
            result = Sieve(self.customer_keys, str(session.who.customer)).shown(result)
        return _without_cards(session, arguments, result)


def _without_cards(session: Session, arguments: Arguments, result: Any) -> Any:
    """A number that stands in the conversation already was found to be no card."""
    try:
        text = result if isinstance(result, str) else to_json(result)
    except TypeError:  # `result_message` refuses it
        return result
    if not (session.settings.mask_cards and has_card(text)):
        return result
    reads = (each for each in session.tools.values() if isinstance(each, Tool) and each.read_only)
    known = numbers_in(to_json([arguments, session.conversation.since(0)]))
    masked = mask_result(text, known, {name for each in reads for name in each.required})
    if masked == text:
        return result
    return masked if isinstance(result, str | int) else orjson.loads(masked)
