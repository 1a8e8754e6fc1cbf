import json
import re

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frugal.answers.citations import Citations
from frugal.cost.meter import Payer
from frugal.errors import FrugalError
from frugal.knowledge import faq
from frugal.knowledge.base import KnowledgeBase
from frugal.knowledge.faq import Entries
from frugal.models.chats import Chats
from frugal.models.client import Models
from frugal.session import Identity
from frugal.testing import StandIn

SHIPPING, PETS = "Shipping is $5 within the country.", "Dogs are welcome.\nCats too."
FAQ = [
    ("How much is shipping?", SHIPPING),
    ("运费多少钱", SHIPPING),
    ("Are pets allowed?", PETS),
    ("Is 5 mW safe?", "Yes."),
]
MANY = [(f"What are the rules of programme {n}, in general?", f"Rules {n}.") for n in range(300)]


@pytest.fixture
async def ask(agent, say, model):
    await agent.kit.db.run(faq.replace, "s", FAQ)
    return lambda text, **options: say(text, shop="s", **options)


def number(question, pairs=FAQ):
    entries = Entries(pairs).by_number
    return next(n for n, passage in entries.items() if passage.row["question"] == question)


@pytest.mark.parametrize(
    "text", ["how  much is shipping", "HOW MUCH IS SHIPPING？", "运费 多少钱？"]
)
async def test_an_entrys_own_question_needs_no_model(ask, text):
    report = await ask(text)
    assert (report["reply"], report["model_calls"]) == (SHIPPING, 0)


@pytest.mark.parametrize(
    "text", ["How much is shipping to the USA?", "Are pets not allowed?", "Is 5 MW safe?", "pets"]
)
async def test_any_other_message_goes_to_the_model_with_the_nearest_entry(ask, model, text):
    assert (await ask(text))["reply"] == "Noted."
    assert re.search(r"faq:\d+", model.last_result)


async def test_what_was_said_before_can_change_the_question(ask):
    for text in "hello", "Are pets allowed?", "How much is shipping?":
        assert (await ask(text))["model_calls"] == 0
    await ask("I live in Canada.", thread="u")
    assert (await ask("How much is shipping?", thread="u"))["reply"] == "Noted."


def test_a_question_with_two_answers_has_no_canned_one():
    assert Entries([("Open?", "Yes"), ("open", "No")]).answer("Open?") is None


async def test_the_model_cites_a_listed_entry_that_no_word_finds(ask, model):
    pets = number("Are pets allowed?")
    model.then(f"Of course. [faq:{pets}]")
    pieces = []
    report = await ask("Beagle coming along, ok?", on_text=lambda _, text: pieces.append(text))
    assert f"{pets} Are pets allowed?" in model.requests[0]["messages"][0]["content"]
    assert report["reply"] == "".join(pieces) == f"Of course. {PETS}"
    assert len(model.requests) == 1
    await ask("And a parrot?")
    assert "Cats too" in str(model.requests[-1]["messages"])


async def test_the_model_can_read_an_entry_by_its_number(ask, model):
    model.then(("search_faq", {"query": f"faq:{number('Are pets allowed?')}"}))
    await ask("Beagle coming along, ok?")
    assert "Dogs" in model.last_result


async def test_a_citation_of_nothing_is_not_sent_as_an_empty_reply(ask, model):
    model.then("[faq:1]", "I do not know.")
    report = await ask("Beagle coming along, ok?")
    assert (report["reply"], report["tier"]) == ("I do not know.", "strong")


async def test_what_is_streamed_adds_up_to_the_reply(agent, ask):
    kit, pets = agent.kit, number("Are pets allowed?")
    await kit.knowledge.load("s")
    session = kit.session(Identity("s"), "t")
    parts = [
        f"[faq:{pets}]",
        f"【FAQ： {pets}】",
        "[doc:7]",
        "[faq:1]",
        "[",
        "[fa",
        "]",
        " ",
        "\n",
        "a",
    ]

    @given(st.lists(st.sampled_from(parts), max_size=8), st.integers(1, 9))
    def check(chosen, size):
        reply, sent = "".join(chosen) + "x ", []
        citations = Citations(kit.knowledge, session, sent.append)
        for start in range(0, len(reply), size):
            citations.on_text(reply[start : start + size])
        finished = citations.finish(reply)
        assert "".join(sent) == finished
        assert finished.count(PETS) == sum(str(pets) in each for each in chosen)

    check()


def test_an_entry_keeps_its_number_when_others_change():
    assert number("Are pets allowed?") == number("Are pets allowed?", [("New?", "A"), *FAQ[2:]])


async def test_a_shop_with_no_faq_pays_nothing_for_it_until_an_import(agent, say, model):
    await say("Any parking?", shop="s")
    assert "faq" not in str(model.requests[-1]).lower()
    await agent.kit.db.run(faq.replace, "s", FAQ)
    await say("Any parking?", shop="s")
    assert "search_faq" in str(model.requests[-1]["tools"])


async def test_a_sample_faq_is_for_its_own_domain_only(db, settings):
    await db.run(faq.replace, "s", FAQ, sample_of="shop")
    for domain in "shop", "hotel":
        loaded = await KnowledgeBase(db, Models(settings, db), domain, 8000).load("s")
        assert bool(loaded.prompt) == (domain == "shop")


async def test_a_large_faq_is_searched_and_not_listed(agent, say, model):
    await agent.kit.db.run(faq.replace, "s", [*MANY, *FAQ])
    await say("my pet, is it allowed", shop="s")
    assert "programme" not in model.requests[-1]["messages"][0]["content"]
    assert "Dogs" in model.last_result


async def test_embeddings_find_what_words_cannot(any_db, settings, monkeypatch):
    monkeypatch.setenv("FRUGAL_EMBEDDING_MODEL", "text-embedding-3-small")
    embedded = []

    async def embed(self, texts, *_, **__):
        embedded.extend(texts)
        return [[1, 0] if re.search("Dogs|Beagle", text) else [0, 1] for text in texts]

    monkeypatch.setattr(Models, "embed", embed)
    # Each round is a new process. Only new entries, and the question, are embedded.
    for pairs, paid in (FAQ, 304), (FAQ, 1), ([*FAQ[2:], ("A", "B")], 2):
        await any_db.run(faq.replace, "s", [*MANY, *pairs])
        knowledge = KnowledgeBase(any_db, Models(settings, any_db, StandIn), "shop", 8000)
        await knowledge.load("s")
        embedded.clear()
        assert (await knowledge.find("s", "Beagle?", Payer("s", "t"))).rows[0]["answer"] == PETS
        assert len(embedded) == paid


@pytest.fixture
def provider(settings, db, monkeypatch):
    """Knowledge on a preset with no embedding model set, and its provider's requests."""

    def make(name, status=200, **options):
        asked = []

        def respond(request):
            asked.append(body := json.loads(request.content))
            rows = [
                {"index": 0, "embedding": [1, int("Dogs" in t or "Beagle" in t)]}
                for t in body["input"]
            ]
            return httpx2.Response(status, json={"data": rows})

        transport = httpx2.MockTransport(respond)
        monkeypatch.setattr(Chats, "_client", lambda *_: httpx2.AsyncClient(transport=transport))
        monkeypatch.setenv(f"{name.upper()}_API_KEY", "key")
        chosen = settings.models.model_copy(update={"provider": name, **options})
        models = Models(settings.model_copy(update={"models": chosen}), db)
        assert not models.has("embeddings")  # so the answer cache calls none
        return KnowledgeBase(db, models, "shop", 8000), asked

    return make


async def test_a_presets_embeddings_serve_a_large_faq_from_its_import_on(provider, db):
    knowledge, asked = provider("openai")
    await db.run(faq.replace, "s", [*MANY[:150], *FAQ])
    await knowledge.embed("s")
    asked.clear()
    assert (await knowledge.find("s", "Beagle?", Payer("s", "t"))).rows[0]["answer"] == PETS
    assert [(each["model"], each["input"]) for each in asked] == [
        ("text-embedding-3-small", ["Beagle?"])
    ]
    _, rows = await knowledge.find("s", "Is 5 mW safe?", Payer("s", "t"))  # it embeds like others
    assert "Yes." in [each["answer"] for each in rows]


@pytest.mark.parametrize(
    ("name", "pairs", "options", "calls"),
    [
        ("openai", MANY + FAQ, {}, 1),
        ("openai", FAQ, {}, 0),
        ("openai", MANY + FAQ, {"embed": False}, 0),
        ("deepseek", MANY + FAQ, {}, 0),
    ],
    ids=["refused", "small", "off", "no such model"],
)
async def test_words_serve_otherwise(provider, db, name, pairs, options, calls):
    knowledge, asked = provider(name, status=404, **options)
    await db.run(faq.replace, "s", pairs)
    await knowledge.load("s")
    for _ in range(3):
        assert (await knowledge.find("s", "pets", Payer("s", "t"))).rows[0]["answer"] == PETS
    assert len(asked) == calls


async def test_import(load, db):
    rows = "问题,答案,相似问\n包邮吗,包邮。,要运费吗|免运费吗\n包邮吗,不包。,\n能开票吗,,\n"
    rows += "5 mW?,y,\n5 MW?,n,\n"
    report = load({"faq.csv": rows}, "faq", "faq.csv")
    assert (report.imported, len(report.skipped)) == (3, 2)
    assert Entries(await db.run(faq.read, "s", "shop")).answer("要运费吗") == "包邮。"


async def test_what_staff_add_is_seen_at_once_and_outlives_an_import(load, any_db, settings):
    def imported(**options):
        rows = {"faq.csv": "question,answer\nOpen on Sunday?,No.\nParking?,Free.\n"}
        return load(rows, "faq", "faq.csv", into=any_db, **options)

    async def answers():
        entries = (await knowledge.load("s")).entries
        return [entries.answer(each) for each in ("Open on Sunday?", "Parking?", "Dogs?")]

    knowledge = KnowledgeBase(any_db, Models(settings, any_db), "shop", 8000)
    await any_db.run(faq.add, "s", "Dogs?", "Small ones.")
    await any_db.run(faq.add, "other", "Parking?", "None.")
    assert await answers() == [None, None, "Small ones."]
    await any_db.run(faq.add, "s", "dogs", "Any.")
    assert await answers() == [None, None, "Any."]
    await any_db.run(faq.add, "s", "open on sunday", "Until noon.")
    assert "2 that staff added" in imported().notes[-1]
    assert await answers() == ["Until noon.", "Free.", "Any."]
    imported(replace=True)
    assert await answers() == ["No.", "Free.", None]


@pytest.mark.parametrize("pair", [(" ?", "Yes."), ("Open?", " "), ("a" * 1000, "Yes.")])
async def test_an_addition_needs_a_question_and_an_answer(db, pair):
    with pytest.raises(FrugalError, match="Give an answer"):
        await db.run(faq.add, "s", *pair)
