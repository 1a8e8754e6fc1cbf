import math

from frugal.rates import TYPICAL, Rates


async def folds(thread, turns, rates, **settings):
    t = thread(rates, policy="rule " * 1100, **settings)
    await t.chat(turns)
    return t.context["folds"]


async def test_the_cheaper_the_cache_the_rarer_the_folds(thread):
    assert await folds(thread, 12, thread.cached) == 0
    assert 0 < await folds(thread, 60, thread.cached) <= await folds(thread, 60, TYPICAL)
    assert await folds(thread, 60, TYPICAL) < await folds(thread, 60, thread.uncached)


async def test_a_discount_that_the_provider_never_gives_counts_for_nothing(thread):
    assert await folds(thread, 12, thread.cached._replace(least_prefix=math.inf)) > 0
    assert await folds(thread, 12, thread.cached._replace(least_prefix=4096)) > 0


async def test_a_free_model_folds_only_for_the_window(thread):
    assert await folds(thread, 30, Rates(0, 0, 0)) == 0
    assert await folds(thread, 30, Rates(0, 0, 0), window=2800) == 1


async def test_an_expired_cache_makes_a_fold_cheap(thread):
    for idle, lifetime, expected in (10, 300, 0), (1000, 300, 1), (1000, 1800, 0):
        t = thread(thread.cached._replace(lifetime=lifetime), policy="rule " * 1100)
        await t.chat(14)
        await t.add("user", "I am back.").send(idle=idle)
        assert t.context["folds"] == expected


async def test_a_fold_is_priced_for_the_model_that_will_read_it(thread):
    for reader, expected in ("model", 0), ("another", 1):
        t = thread(thread.cached, policy="rule " * 1100)
        await t.chat(14)
        await t.add("user", "I want my money back.").send(reader=reader)
        assert t.context["folds"] == expected


async def test_just_over_the_threshold_for_ten_turns_is_one_fold(thread):
    for trigger in {"fold_at_tokens": 1000}, {"window": 1100}:
        t = thread(Rates(0, 0, 0), **trigger)
        while not t.context["folds"]:
            await t.chat(1, words=100)
        await t.chat(10, words=1)
        assert t.context["folds"] == 1


async def test_a_fold_every_so_many_messages(thread):
    assert await folds(thread, 24, thread.cached, fold_every_messages=10) == 4


async def test_a_result_stays_while_the_conversation_quotes_it(thread, rows):
    t = thread().add("user", "Options?").use("get", {}, rows).add("assistant", "Many.")
    for _ in range(15):
        seen = await t.add("user", "And P90002?").send()
        t.add("assistant", "It is fine. " + "hm " * 60)
    assert "P90030" in seen
    await t.chat(5)
    assert "P90030" not in await t.send()


async def test_a_full_window_spares_the_records_of_the_job_at_hand(thread, rows):
    t = thread(Rates(0, 0, 0), window=2600)
    await t.chat(15)
    t.add("user", "Options?").use("get", {}, rows)
    for _ in range(2):
        t.add("assistant", "hm " * 250).add("user", "And then?")
    await t.use("get", {}, "hm " * 300).send()
    assert "P90030" in await t.send() and t.context["folds"] == 1
