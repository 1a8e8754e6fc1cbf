import asyncio
import time
from decimal import Decimal

import pytest
import sqlalchemy as sa

from frugal.cache import cache as module
from frugal.cache import likeness
from frugal.cache.cache import AnswerCache, Hit, Scope, entries, stats
from frugal.cost.meter import Payer, totals
from frugal.models.client import Models
from frugal.settings import CacheSettings
from frugal.settings.models import Budget, ModelSettings
from frugal.storage.database import Database
from frugal.testing import StandIn

SCOPE = Scope("a", "v1")
ASKED, REWORDED = "Do you ship to Canada?", "Hello, do you ship to Canada, please"


def says(word):
    return lambda request: {"role": "assistant", "content": word}


AGREES = says("yes")


@pytest.fixture
async def process(settings):
    """Makes a cache with its own connections and memory, as another process would have."""
    made = []

    def make(settings=settings, rules=AGREES, **options):
        db = Database(settings.database)
        models = Models(settings, db, lambda: StandIn(rules))
        made.append((db, models))
        return AnswerCache(db, CacheSettings(**options), models)

    yield make
    for db, models in made:
        await models.aclose()
        db.close()


def payer():
    return Payer("a", "t", started=time.time())


async def test_processes_share_answers_and_the_saving_is_net(process, any_settings, any_db):
    first, second, bill = process(any_settings), process(any_settings), payer()
    assert await first.get(SCOPE, ASKED, bill) is None
    await first.put(SCOPE, ASKED, {"text": "是\x00"}, 0.01, bill)
    hit = Hit({"text": "是\x00"}, 0.01)
    assert await second.get(SCOPE, " do you ship to ＣＡＮＡＤＡ", bill) == hit
    assert not bill.meter
    for _ in range(2):
        assert await second.get(SCOPE, REWORDED, bill) == hit
    checks = totals(bill.meter)
    assert checks["model_calls"] == 1
    assert await any_db.run(stats, None) == {
        "hits": 3,
        "misses": 1,
        "cost_usd": checks["usd"],
        "saved_usd": pytest.approx(0.03 - checks["usd"], abs=1e-9),
    }
    assert (await any_db.run(stats, "b"))["hits"] == 0


async def test_a_hit_of_unknown_price_makes_the_saving_unknown(process, db):
    cache = process()
    await cache.put(SCOPE, ASKED, "yes", None, payer())
    assert await cache.get(SCOPE, ASKED, payer()) == Hit("yes", None)
    assert (await db.run(stats, "a"))["saved_usd"] is None


@pytest.mark.parametrize("scope", [Scope("b", "v1"), Scope("a", "the price changed")])
async def test_no_hit_in_another_shop_or_on_other_data(process, scope):
    cache = process(rules=says("yes"))
    await cache.put(SCOPE, ASKED, "yes", 0.01, payer())
    await cache.put(scope, "Any kettles?", "no", 0.01, payer())
    assert await cache.get(scope, ASKED, payer()) is None
    assert await cache.get(scope, REWORDED, payer()) is None


@pytest.fixture
def gullible(process, monkeypatch):
    """A cache to which all questions embed alike, and whose model always agrees."""
    monkeypatch.setenv("FRUGAL_EMBEDDING_MODEL", "text-embedding-3-small")

    async def embed(self, texts, *_, **__):
        return [[1.0, 0.0]] * len(texts)

    monkeypatch.setattr(Models, "embed", embed)
    return process()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Is 5 mW enough?", "Is 5 MW enough?"),
        ("Is it rated 5mW?", "Could you say if the rating is 5MW?"),
        ("功率是5mW吗", "功率是5MW吗"),
        ("Is 100 Mb a lot?", "Is 100 MB a lot?"),
        ("Are speeds in Mbps?", "Are speeds in MBps?"),
        ("What is 10²?", "What is 102?"),
        ("Does it emit CO₂?", "Does it emit CO2?"),
        ("Is 1½ enough?", "Is 11⁄2 enough?"),
        ("Wie sind die Maße?", "Wie sind die Masse?"),
        ("Do you ship to the US?", "Do you ship to the UK?"),
        ("Do you ship to Austria?", "Can you deliver to Australia?"),
        ("订单123到哪了", "订单124到哪了"),
        ("七天内可以退货吗", "请问十五天内能不能退货"),
        ("Do you sell a 1.5 m cable?", "Do you sell a 15 m cable?"),
        ("Is the fee 5%?", "Is the fee $5?"),
        ("Does it work at -5 degrees?", "Does it work at 5 degrees?"),
        ("Can 2 coupons cover 3 items?", "Can 3 coupons cover 2 items?"),
        ("Is there a book on C++?", "Is there a book on C#?"),
        ("北京发上海要几天", "上海发北京要几天"),
        ("how long from leeds to york", "how long from york to leeds"),
        ("可以开发票吗", "不可以开发票吗"),
        ("Can I return sale items?", "Can’t I return sale items?"),
        ("Je peux annuler ?", "Je ne peux pas annuler ?"),
        ("How do I turn on alerts?", "Hi, how do I turn off alerts?"),
        ("How much is shipping? Express?", "How much is shipping? Standard?"),
        ("how much is shipping", "how much is shipping abroad"),
    ],
)
async def test_rules_hold_where_similarity_and_the_model_would_not(gullible, one, other):
    for scope, stored, asked in (SCOPE, one, other), (Scope("a", "v2"), other, one):
        await gullible.put(scope, stored, "", 0.01, payer())
        assert await gullible.get(scope, asked, payer()) is None


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("可以开发票吗", "请问能不能开发票"),
        ("Do you ship to Canada?", "Hi, can you deliver to Canada please"),
        ("Ann: how long does assembly take?", "How long does assembly take?"),
    ],
)
async def test_a_rewording_hits(gullible, stored, asked):
    await gullible.put(SCOPE, stored, "Certainly.", 0.01, payer())
    assert await gullible.get(SCOPE, asked, payer())


@pytest.mark.parametrize(
    ("writer", "question", "answer"),
    [
        ("Ann: ", "how long does assembly take?", "Hi Ann, an hour."),
        ("ann: ", "how long does assembly take?", "Hi ANN, an hour."),
        ("jose: ", "how long does assembly take?", "Hi José, an hour."),
        ("Al: ", "how long does assembly take?", "Ten minutes.\nAl, enjoy."),
        ("Daniel: ", "how long does assembly take?", "Ten minutes, Dan."),
        ("Will: ", "will assembly take long?", "No, Will."),
        ("ann_lee: ", "how long does assembly take?", "Ten minutes, @MsLee."),
        ("王芳：", "组装需要多长时间", "王女士您好，一小时。"),
        ("王芳：", "how long does assembly take?", "Hi Wang Fang, an hour."),
        ("Иван: ", "сколько длится сборка?", "Для Ивана это час."),
        ("たなか、", "組み立ての時間は", "たなか様、1時間です。"),
        ("민수: ", "조립은 얼마나 걸려요", "민수님, 한 시간입니다."),
        ("I'm pregnant, ", "how long does assembly take?", "An hour. Get help in pregnancy."),
        ("Ann: ", "how long does assembly take?", {"text": "Hour.", "fetched": [{"q": "Ann"}]}),
    ],
)
async def test_what_only_the_first_asker_wrote_stays_theirs(gullible, writer, question, answer):
    await gullible.put(SCOPE, writer + question, answer, 0.01, payer())
    assert await gullible.get(SCOPE, question, payer()) is None
    assert await gullible.get(SCOPE, writer + question, payer())


async def test_another_question_costs_no_check(process):
    cache, bill = process(rules=says("yes")), payer()
    await cache.put(SCOPE, "do you sell kettles", "answer", 0.01, bill)
    assert await cache.get(SCOPE, "do you sell lamps", bill) is None
    assert not bill.meter


@pytest.mark.parametrize("word", ["no", "Yes and no", "不是", ""])
async def test_anything_but_yes_is_a_miss(process, settings, word):
    once = settings.model_copy(update={"models": ModelSettings(retries=0)})
    cache = process(once, says(word))
    await cache.put(SCOPE, ASKED, "yes", 0.01, payer())
    assert await cache.get(SCOPE, REWORDED, payer()) is None


async def test_a_spent_budget_leaves_exact_hits_only(process, settings, monkeypatch):
    monkeypatch.setenv("FRUGAL_EMBEDDING_MODEL", "text-embedding-3-small")
    cache = process(settings.model_copy(update={"budget": Budget(turn_usd=Decimal(0))}))
    await cache.put(SCOPE, ASKED, "yes", 0.01, payer())
    assert await cache.get(SCOPE, REWORDED, payer()) is None
    assert await cache.get(SCOPE, ASKED, payer())


async def test_a_question_is_embedded_once(process, monkeypatch):
    await process().put(SCOPE, "A vector of another kind", "old", 0.01, payer())
    monkeypatch.setenv("FRUGAL_EMBEDDING_MODEL", "text-embedding-3-small")
    cache, bill = process(), payer()
    long = "How many working days does standard delivery to Canada take"
    assert await cache.get(SCOPE, long, bill) is None
    await cache.put(SCOPE, long, "five", 0.01, bill)
    assert totals(bill.meter)["model_calls"] == 1
    assert await cache.get(SCOPE, f"{long}, pls", bill) == Hit("five", 0.01)
    assert totals(bill.meter)["model_calls"] == 3


async def test_an_answer_and_its_copies_expire_together(process, monkeypatch):
    cache, start = process(), time.time()
    await cache.put(SCOPE, ASKED, "yes", 0.01, payer())
    monkeypatch.setattr(time, "time", lambda: start + 200)
    assert await cache.get(SCOPE, REWORDED, payer())
    monkeypatch.setattr(time, "time", lambda: start + 310)
    assert await cache.get(SCOPE, ASKED, payer()) is None
    assert await cache.get(SCOPE, REWORDED, payer()) is None


async def test_the_least_recently_used_goes(process, any_settings):
    cache = process(any_settings, entries=2)
    for question in "kettles", "lamps":
        await cache.put(SCOPE, question, question, 0.01, payer())
    await cache.get(SCOPE, "kettles", payer())
    await cache.put(SCOPE, "fans", "fans", 0.01, payer())
    kept = [bool(await cache.get(SCOPE, each, payer())) for each in ("kettles", "lamps", "fans")]
    assert kept == [True, False, True]


async def test_forgetting_a_thread_removes_its_answer_and_the_copies(process, db):
    cache = process()
    await cache.put(SCOPE, ASKED, "yes", 0.01, Payer("a", "gone"))
    assert await cache.get(SCOPE, REWORDED, payer())
    await db.run(lambda c: c.execute(sa.delete(entries).where(entries.c.thread == "gone")))
    assert await cache.get(SCOPE, REWORDED, payer()) is None


async def test_questions_in_flight_share_one_answer(process, any_settings):
    caches, made = [process(any_settings), process(any_settings)], []

    async def answer(cache):
        if hit := await cache.get(SCOPE, ASKED, payer()):
            return hit.value
        made.append(1)
        await cache.put(SCOPE, ASKED, "yes", 0.01, payer())
        return "yes"

    assert await asyncio.gather(*map(answer, caches * 10)) == ["yes"] * 20
    assert len(made) == 1


async def test_a_release_frees_every_waiter_at_once(process):
    cache = process()
    assert await cache.get(SCOPE, ASKED, payer()) is None
    waiters = asyncio.gather(*(cache.get(SCOPE, ASKED, payer()) for _ in range(3)))
    await asyncio.sleep(0)
    await cache.release(SCOPE, ASKED)
    assert await cache.get(SCOPE, ASKED, payer()) is None  # a new claim, never settled
    assert await asyncio.wait_for(waiters, module.CLAIM_SECONDS / 2) == [None] * 3


async def test_a_dead_claimant_holds_nobody_for_long(process, monkeypatch):
    monkeypatch.setattr(module, "CLAIM_SECONDS", 0.05)
    cache = process()
    for _ in range(3):
        assert await asyncio.wait_for(cache.get(SCOPE, ASKED, payer()), 5) is None


async def test_a_release_keeps_a_stored_answer(process):
    cache = process()
    await cache.put(SCOPE, ASKED, "yes", 0.01, payer())
    await cache.release(SCOPE, ASKED)
    assert await cache.get(SCOPE, ASKED, payer())


def test_a_greeting_by_another_form_of_the_name_is_not_shared():
    first, second = "Robert: is it heavy?", "Is it heavy?"
    assert likeness.gives_away({"text": "Hi Bob, it weighs 2 kg."}, first, second)
    assert not likeness.gives_away({"text": "No, it weighs 2 kg."}, first, second)
