"""Make the reads that the model is likely to ask for, where that costs less than its asking."""

import asyncio
import logging

from frugal.context.tokens import schema_tokens
from frugal.cost.control import is_drawn
from frugal.graph.state import State, Update
from frugal.kit import Kit
from frugal.learning import learner, reads
from frugal.messages import Message
from frugal.session import Session
from frugal.turn.routing import tier_of
from frugal.turn.run import Run

log = logging.getLogger(__name__)


async def read_ahead(state: State, session: Session, kit: Kit, run: Run) -> Update:
    shop, settings = session.who.shop, session.settings
    is_left_alone = is_drawn(f"alone/{shop}/{session.thread}", settings.learning.leave_alone)
    if "prefetch" in settings.without or is_left_alone:
        return {}
    learned = await kit.learned.of(shop)
    if not reads.known_rules(learned):
        return {}

    await kit.load_tokenizer()
    messages, _ = _recent(state, session)
    tier, engine = tier_of(state), kit.engine(shop)
    system = {"role": "system", "content": engine.system}
    offered = await kit.learned.offered(session, engine.tools, [system], tier)
    prompt, rates = engine.system_tokens + schema_tokens(offered), kit.models.planning_rates(tier)
    tried, stored = run.guessed, len(messages)
    while len(tried) < settings.learning.most_reads:
        size = prompt + min(reads.rough_size(messages), settings.context.window)
        read = reads.next_read(learned, messages, _read_only(kit), rates, size, tried)
        if read is None:
            break
        tried.append(read.guess.call)
        try:
            async with asyncio.timeout(reads.SECONDS):
                messages += read.messages(await kit.tools[read.tool].run(session, read.arguments))
        except Exception as error:  # nobody asked for this read, so its failure is nobody's concern
            log.debug("a guess at %s raised %s", read.tool, type(error).__name__)
            if isinstance(error, TimeoutError):
                break
    session.conversation.add(messages[stored:])
    return {}


async def learn_from_turn(state: State, run: Run) -> None:
    """Count what the model asked for. `reply` calls this once the turn is stored."""
    session, kit = run.session, run.kit
    if run.requests and state["route"]["tier"] != "none":
        shop = session.who.shop
        learned, (messages, start) = await kit.learned.of(shop), _recent(state, session)
        tools = kit.engine(shop).tools, _read_only(kit)
        lessons = await asyncio.to_thread(learner.lessons, learned, messages, start, *tools)
        await kit.learned.add(shop, lessons)


def _read_only(kit: Kit) -> set[str]:
    return {name for name, tool in kit.tools.items() if tool.read_only and not tool.risky}


def _recent(state: State, session: Session) -> tuple[list[Message], int]:
    """The latest messages that a model reads, and where among them this turn starts."""
    first = max(state["turn"]["start"] - learner.RECENT, session.conversation.first)
    stored = session.conversation.since(first)
    is_read = [not each.get("meta", {}).keys() & {"aside", "abandoned"} for each in stored]
    kept = [each for each, keep in zip(stored, is_read, strict=True) if keep]
    return kept, sum(is_read[: max(state["turn"]["start"] - first, 0)])
