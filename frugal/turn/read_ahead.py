"""Make the reads that the model is likely to ask for, where that costs less than its asking."""

import asyncio
import logging

from frugal.context.tokens import schema_tokens
from frugal.cost.meter import Payer
from frugal.graph.state import State, Update
from frugal.kit import Kit
from frugal.learning import learner, reads, schemas, searches
from frugal.learning.guesses import ReadTool, ReadTools
from frugal.learning.tallies import Tallies
from frugal.messages import Message
from frugal.session import Session
from frugal.turn.routing import tier_of
from frugal.turn.run import Run

log = logging.getLogger(__name__)


async def read_ahead(state: State, session: Session, kit: Kit, run: Run) -> Update:
    # If the cheap model has proposed a write, it has already made the reads for it.
    if "prefetch" in session.settings.without or any(each["proposal"] for each in run.requests):
        return {}
    await kit.load_tokenizer()
    shop, settings, tier = session.who.shop, session.settings.learning, tier_of(state)
    learned, tools = await kit.learned.of(shop), _read_tools(run)
    if not state["turn"]["steps"] and state["turn"]["for_agent"] != "outcome":  # skip a bare yes
        question = state["turn"]["question"]
        run.unsent_search = await search_faq(kit, session, question, tier, session.payer)

    thread = f"{shop}/{session.thread}"
    has_rules = bool(reads.known_rules(learned, tools, reads.LEAST_ODDS))
    while has_rules and learner.may_guess(settings, thread, run.guessed):
        (messages, _), call = _recent(state, session), _next_call(kit, session, tier, learned)
        if not (read := reads.next_read(learned, messages, tools, call, run.guessed)):
            break
        run.guessed.append(read.guess.call)
        try:
            async with asyncio.timeout(reads.SECONDS):
                result = await kit.tools[read.tool].run(session, read.arguments)
            session.conversation.add(read.messages(result))
        except Exception as error:  # the model did not ask for this read, so it is not told
            log.debug("a guess at %s raised %s", read.tool, type(error).__name__)
            if isinstance(error, TimeoutError):
                break
    return {}


async def learn_from_turn(state: State, run: Run) -> None:
    """Count what the model asked for. `reply` calls this once the turn is stored."""
    session, kit, shop = run.session, run.kit, run.session.who.shop
    if run.requests and state["route"]["tier"] != "none":
        learned, (messages, start) = await kit.learned.of(shop), _recent(state, session)
        new = learner.lessons(learned, messages, start, kit.engine(shop).tools, _read_tools(run))
        new.add(("calls",), strong=sum(each["tier"] == "strong" for each in run.requests))
        if run.unsent_search:
            run.unsent_search.observe(new, messages[start:])
        await kit.learned.add(shop, new)


async def search_faq(
    kit: Kit, session: Session, question: str, tier: str, payer: Payer | None
) -> searches.Search | None:
    """Search the FAQ and the articles for the message, and add the rows if that pays. If not,
    returns the search, to learn from. With no payer, no embedding model is called."""
    shop, conversation = session.who.shop, session.conversation
    found = await kit.knowledge.find(shop, question, payer, is_guess=True)
    if not found.rows:
        return None
    is_listed = kit.knowledge.loaded(shop).is_listed and all("question" in r for r in found.rows)
    search = searches.Search(question, found.relevance, is_listed)
    learned = await kit.learned.of(shop)
    call = _next_call(kit, session, tier, learned)
    if read := search.priced(learned, conversation.since(0), call, found.rows):
        conversation.add(read.messages(found.rows))
    return None if read else search


def _next_call(kit: Kit, session: Session, tier: str, learned: Tallies) -> reads.NextCall:
    engine, rates = kit.engine(session.who.shop), session.models.planning_rates(tier)
    holding_back = None if "schemas" in session.settings.without else learned
    system = {"role": "system", "content": engine.system}
    tools = schemas.offered(holding_back, engine.tools, [system], rates)
    context = session.conversation.context
    unread = learner.rough_size(session.conversation.since(context["taken"]))
    size = min(engine.explain(context)["tokens"] + unread, engine.settings.window)
    strong = session.models.planning_rates("strong") if tier == "cheap" else None
    return reads.NextCall(rates, size + schema_tokens(tools), strong)


def _read_tools(run: Run) -> ReadTools:
    """The tools that may be guessed at. An unbound one gets no value that the customer typed. The
    exception is a server's tool where no tool is bound: the model would make the same read."""
    tools = run.kit.tools
    bound = (t for t in tools.values() if t.customer_keys or (t.personal and not t.is_unbound))
    is_left_to_model = not (run.tools_missing or any(bound))
    return {
        name: ReadTool(
            tool.schema["function"]["parameters"],
            is_unbound=tool.is_unbound and not (is_left_to_model and tool.server),
        )
        for name, tool in tools.items()
        if tool.read_only and name != searches.TOOL
    }


def _recent(state: State, session: Session) -> tuple[list[Message], int]:
    """The latest messages that a model reads, and where among them this turn starts."""
    first = max(state["turn"]["start"] - learner.RECENT, session.conversation.first)
    stored = session.conversation.since(first)
    is_read = [not each.get("meta", {}).keys() & {"aside", "abandoned"} for each in stored]
    kept = [each for each, keep in zip(stored, is_read, strict=True) if keep]
    return kept, sum(is_read[: max(state["turn"]["start"] - first, 0)])
