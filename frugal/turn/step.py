"""One step of the agent: the request that a model is sent, and what becomes of its reply."""

from typing import Any

from frugal.actions import claims
from frugal.answers.citations import Citations, has_own_words
from frugal.calls import after_call, before_call
from frugal.context.intake import take
from frugal.cost.meter import totals
from frugal.graph.state import Route, State, Update
from frugal.messages import Message, text_of
from frugal.models.errors import BadOutput
from frugal.models.reply import Completion
from frugal.routing import tiers
from frugal.storage import transcript
from frugal.tools.builtin import PASS_UP
from frugal.turn.replies import apologise
from frugal.turn.routing import tier_of
from frugal.turn.run import Run
from frugal.turn.stream import ReplyStream
from frugal.turn.tools import why_pass_up

QUESTION_TOKENS = 300  # added to a halved request, so that the question always fits
# The model reads these.
OUT_OF_STEPS = "No more calls for this message. Say what you found, and what is left to do."
NOT_SENT = "Not sent: it claims what no result shows. Make the call now, or say what is true."


class Step:
    """The safeguards around one call of the agent's model. `prepare` it, send `messages` to `tier`
    with `options`, and return `answered(reply)` or `failed(error)` as the node's update."""

    messages: list[Message]
    options: dict[str, Any]  # for `session.models.complete`

    def __init__(self, state: State, run: Run) -> None:
        self._state, self._run, self._session = state, run, run.session
        self._engine = run.kit.engine(run.session.who.shop)
        self.tier = run.session.payer.tier = tier_of(state)
        self._number = state["turn"]["steps"] + 1
        self._is_last = self._number >= run.session.settings.max_steps
        self._spent_before = run.session.payer.meter
        self._stream = ReplyStream()
        send = self._stream.send if self._stream.has_listener() else None
        self._citations = Citations(run.kit.knowledge, run.session, send)

    async def prepare(self) -> None:
        conversation = self._session.conversation
        if self._is_last:
            self._session.record("step_limit", {}, OUT_OF_STEPS)
        # Nothing is unread, unless the graph has neither `compress` nor `truncate`.
        context = take(conversation.context, await conversation.unread())
        learned = None
        if "schemas" not in self._session.settings.without:
            learned = await self._run.kit.learned.of(self._session.who.shop)
        reader = self._session.reader(self.tier)
        # Only the request right after a pass-up is trimmed to what the proposed write uses.
        proposal = self._run.requests[-1]["proposal"] if self._run.requests else ""
        is_whole = "context" in self._session.settings.without
        self._prepared = before_call(
            self._engine, context, reader, learned, proposal, whole=is_whole
        )
        conversation.context, tools = self._prepared.context, self._prepared.tools
        self.messages = self._with_pass_up(self._prepared.messages)
        self.options = {
            "tools": [*tools, PASS_UP] if self.tier == "cheap" else tools,
            "tool_choice": "none" if self._is_last else None,
            "prefer": self._state["route"]["model"],
            "on_text": self._citations.on_text,
            "shrink": self._halved_request,
        }

    async def answered(self, reply: Completion) -> Update:
        """Raises BadOutput if the reply has nothing to show."""
        run, session = self._run, self._session
        calls = reply.message.get("tool_calls") or []
        text = "" if calls else self._citations.finish(text_of(reply.message))
        # A call that is passed up is not stored, so the strong model decides afresh.
        passed_up = why_pass_up(calls, self.tier, run.kit)
        run.is_incomplete |= not reply.complete
        earlier, now = totals(self._spent_before), totals(session.payer.meter)
        paid = {name: now[name] and now[name] - earlier[name] for name in now}
        made = after_call(self._prepared, reply.message, paid, passed_up=bool(passed_up))
        run.requests.append(made)
        is_counted = not (passed_up or self._only_loads_tools())  # towards `max_steps`
        turn: dict[str, Any] = {
            "steps": self._number if is_counted else max(self._number - 1, 1),
            "stumbled": passed_up,
            "error": run.tools_missing,
        }
        hands_off = any(call["function"]["name"] == "hand_off" for call in calls)
        if not calls:
            turn |= await self._checked(text_of(reply.message), await self._with_cards(text))
        elif self._is_last and not (passed_up or hands_off):
            turn |= {"reply": transcript.reply(session.say("stuck")), "error": "Out of steps."}
        elif not passed_up:
            session.conversation.add([reply.message])

        route = self._state["route"]
        reason = tiers.ROUTING_OFF.reason if route["tier"] == "none" else route["reason"]
        memory = {"passed_up_at": session.conversation.length} if passed_up else {}
        route = Route(tier=self.tier, reason=reason, model=reply.model)
        return {"turn": turn, "memory": memory, "route": route}

    def failed(self, error: Exception) -> Update:
        if isinstance(error, BadOutput) and self.tier == "cheap":
            return {"turn": {"steps": self._number, "stumbled": "no usable reply"}}
        return apologise(self._session, error)

    async def _checked(self, written: str, reply: Message) -> Update:
        """Reject a reply such as "I have refunded it" if no result shows that. The agent gets one
        more step to do it, and after that code answers."""
        run, session = self._run, self._session
        turn = session.conversation.since(self._state["turn"]["start"])
        results = [each for each in turn if each["role"] == "tool"]
        is_retry = any(each["meta"]["tool"] == "reply" for each in results)
        is_truthful: bool | None = True
        if has_own_words(written):
            # The reply may only be reporting a record, so the second check sees the results.
            is_truthful = await claims.is_truthful(session, written, results if is_retry else [])
        run.is_incomplete |= not is_truthful
        if is_truthful is not False:
            run.untold = []
            return {"reply": reply}

        if self._stream.has_listener():  # the words are out, and a terminal cannot take them back
            for piece in None, session.say("spoke_too_soon"), None:
                self._stream.send(piece)
        if is_retry or self._is_last:
            # After an action has run, "ask me again" would invite a second payment.
            known = text_of(run.untold.pop()) if run.untold else session.say("not_done")
            return {"reply": transcript.reply(known)}
        session.record("reply", {"text": written}, NOT_SENT)
        return {"stumbled": "it claimed what was not done"}

    async def _with_cards(self, text: str) -> Message:
        cards_of = self._run.kit.domain.cards
        cards = list(await cards_of(self._session, text)) if cards_of else []
        reply = transcript.reply(text, cards=cards, id=self._stream.id)
        self._stream.send(transcript.for_customer(reply)[len(text) :])
        self._stream.finish()
        return reply

    def _with_pass_up(self, request: list[Message]) -> list[Message]:
        system = request[0] | {"content": f"{request[0]['content']}\n{tiers.PASS_UP}"}
        return [system, *request[1:]] if self.tier == "cheap" else request

    def _halved_request(self) -> list[Message]:
        """To retry with, when a provider says that the request is too long."""
        engine, context = self._engine, self._session.conversation.context
        tools = engine.tool_tokens - self._prepared.held_back
        half = (engine.explain(context)["tokens"] + engine.system_tokens + tools) // 2
        halved = engine.truncate(context, window=half + QUESTION_TOKENS)
        return self._with_pass_up(engine.request(halved))

    def _only_loads_tools(self) -> bool:
        """Whether the last request asked for held-back schemas. A second in a row is a loop."""
        loads = [each["caused_by"] == "schemas" for each in self._run.requests[-2:]]
        return loads[-1] and loads != [True, True]


def after_agent(state: State) -> str:
    if state["turn"]["reply"]:
        return "answered"
    return "failed" if state["turn"]["stumbled"] else "calls"
