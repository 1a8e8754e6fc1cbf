import asyncio
import json

import pytest
from pydantic import BaseModel

from frugal.cost.meter import Payer, total
from frugal.models.batching import Batcher
from frugal.models.client import Models
from frugal.models.errors import BadOutput, ModelError
from frugal.settings import BatchSettings
from frugal.testing import StandIn

PAIRS = ["BTC", "ETH", "SOL", "XRP", "ADA"]


class Echo(BaseModel):
    text: str


@pytest.fixture
async def desk(settings, db):
    """A batcher whose provider records each call's questions, and answers through `spoil`."""

    class Desk:
        def __init__(self):
            self.calls, self.payers, self.spoil = [], [], json.dumps
            patient = settings.models.model_copy(update={"retries": 0})
            own = settings.model_copy(update={"models": patient})
            self.models = Models(own, db, lambda: StandIn(self.answer))
            self.window(0)

        def window(self, seconds):
            self.batcher = Batcher(BatchSettings(seconds=seconds), self.models)

        def answer(self, request):
            asked = json.loads(request["messages"][-1]["content"])
            self.calls.append(list(asked.values()))
            items = {key: {"text": text} for key, text in reversed(asked.items())}
            return {"role": "assistant", "content": self.spoil(items)}

        async def ask(self, question, group="ann", instructions="Echo.", shop="a"):
            self.payers.append(payer := Payer(shop, "t"))
            return (await self.batcher.ask(group, instructions, question, Echo, payer)).text

        def ask_all(self, questions):
            return asyncio.gather(*map(self.ask, questions), return_exceptions=True)

    made = Desk()
    yield made
    await made.models.aclose()


async def test_a_full_batch_goes_at_once_and_is_charged_once(desk):
    desk.window(3600)
    assert await asyncio.wait_for(desk.ask_all(PAIRS), 60) == PAIRS
    assert desk.calls == [PAIRS]
    [billed] = desk.models.provider.billed.values()
    assert total("input_tokens", *(payer.meter for payer in desk.payers)) == billed["input_tokens"]


async def test_what_is_left_over_goes_when_the_window_ends(desk):
    questions = [f'{n} "}}\n' for n in range(12)]
    assert await desk.ask_all(questions) == questions
    assert sorted(map(len, desk.calls)) == [2, 5, 5]


@pytest.mark.parametrize("other", [{"group": "bob"}, {"shop": "b"}, {"instructions": "Repeat."}])
async def test_customers_shops_and_instructions_never_mix(desk, other):
    await asyncio.gather(desk.ask("BTC"), desk.ask("ETH", **other), desk.ask("SOL"))
    assert sorted(desk.calls) == [["BTC", "SOL"], ["ETH"]]


async def test_a_missing_or_bad_item_is_asked_again_alone_once(desk):
    def spoil(items):
        items.pop("2", None)
        kept = {key: {"text": 1} if item["text"] == "XRP" else item for key, item in items.items()}
        return f"```json\n{json.dumps(kept)}\n```"

    desk.spoil = spoil
    answers = await desk.ask_all(PAIRS)
    assert isinstance(answers.pop(3), BadOutput)
    assert answers == ["BTC", "ETH", "SOL", "ADA"]
    assert sorted(desk.calls) == [PAIRS, ["ETH"], ["XRP"]]


@pytest.mark.parametrize("reply", ["", "Sorry.", '{"1": {"text": "BT', "[1, 2]"])
async def test_a_reply_that_is_no_json_loses_no_question(desk, reply):
    desk.spoil = lambda items: reply if len(items) > 1 else json.dumps(items)
    assert await desk.ask_all(PAIRS[:2]) == PAIRS[:2]


async def test_an_outage_reaches_every_asker_without_more_calls(desk):
    desk.models.provider.faults.append("server_error")
    assert all(isinstance(each, ModelError) for each in await desk.ask_all(PAIRS))
    assert desk.calls == []


async def test_an_asker_who_gives_up_strands_nobody(desk):
    first, second = (asyncio.create_task(desk.ask(pair)) for pair in PAIRS[:2])
    await asyncio.sleep(0)
    first.cancel()
    assert await second == "ETH"
    assert desk.calls == [["ETH"]]
