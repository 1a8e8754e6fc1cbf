import pytest

from frugal.errors import FrugalError
from frugal.models.endpoints import PRESETS, resolve
from frugal.settings.models import ModelSettings

RELAY = "http://127.0.0.1:1/v1"
HOLYSHEEP = PRESETS["providers"]["holysheep"]["base_url"]


@pytest.fixture
def chains(monkeypatch):
    def make(environment=(), **models):
        for name, value in dict(environment).items():
            monkeypatch.setenv(name, value)
        return resolve(ModelSettings(**models))

    return make


@pytest.mark.parametrize(
    ("environment", "host", "key", "responses"),
    [
        ({}, "stand-in", "", False),
        ({"OPENAI_API_KEY": " ", "ANTHROPIC_API_KEY": "a"}, "stand-in", "", False),
        ({"OPENAI_API_KEY": " o\n"}, "api.openai.com", "o", True),
        ({"OPENAI_BASE_URL": RELAY}, "127.0.0.1:1", "", False),
        ({"HOLYSHEEP_API_KEY": "h", "OPENAI_API_KEY": "o"}, "api.holysheep.ai", "h", False),
        ({"HOLYSHEEP_API_KEY": "h", "OPENAI_BASE_URL": RELAY}, "127.0.0.1:1", "", False),
        ({"HOLYSHEEP_API_KEY": "h", "OPENAI_BASE_URL": HOLYSHEEP}, "api.holysheep.ai", "h", False),
    ],
)
def test_the_environment_chooses_the_provider(chains, environment, host, key, responses):
    (first,) = chains(environment)["cheap"].endpoints
    assert (first.url.split("/")[2], first.key, first.model) == (host, key, "gpt-6-luna")
    assert (first.api == "responses") is responses


async def test_a_key_goes_only_to_its_own_provider(wire, connect, ask, monkeypatch):
    monkeypatch.setenv("RELAY_KEY", "relay-secret")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-secret")
    fallbacks = [{"provider": "local"}, {"provider": "relay"}]
    relay = {"base_url": wire.url, "key_env": "RELAY_KEY"}
    models = connect(roles={"cheap": {"fallbacks": fallbacks}}, providers={"relay": relay})
    wire.refuses(401, "No", times=2)
    await ask(models)
    secrets = [[value for value in sent.values() if "secret" in value] for sent in wire.headers]
    assert secrets == [["Bearer openai-secret"], [], ["Bearer relay-secret"]]
    assert "relay-secret" not in repr(
        [models.chains, [await models.chats.open(e) for e in models.endpoints]]
    )


def test_roles_borrow_and_the_environment_names_models(chains):
    roles = {"summary": {"max_tokens": 300}, "writer": {"model": "w", "effort": "high"}}
    made = chains({"FRUGAL_CHEAP_MODEL": "c", "FRUGAL_EMBEDDING_MODEL": "e"}, roles=roles)
    assert {name: (c.endpoints[0].model, c.max_tokens, c.effort) for name, c in made.items()} == {
        "cheap": ("c", 800, "none"),
        "strong": ("gpt-6.1-sol", 2000, "low"),
        "summary": ("c", 300, "none"),
        "verifier": ("gpt-6.1-sol", 2000, "low"),
        "writer": ("w", 2000, "high"),
        "embeddings": ("e", 2000, "low"),
    }


@pytest.mark.parametrize(("provider", "used"), [("", "deepseek"), ("stand-in", "stand-in")])
def test_the_stand_in_never_shares_customers_with_a_real_model(chains, provider, used):
    roles = {"cheap": {"provider": "deepseek"}}
    made = chains({"DEEPSEEK_API_KEY": "d"}, provider=provider, roles=roles)
    assert {e.provider for chain in made.values() for e in chain.endpoints} == {used}


@pytest.mark.parametrize(
    ("environment", "models", "told"),
    [
        ({}, {"provider": "deepsek"}, "no provider 'deepsek'"),
        ({"OPENAI_API_KEY": "secret"}, {"provider": "gemini"}, "Set GEMINI_API_KEY"),
        ({"OPENAI_API_KEY": "secret　1"}, {}, "non-ASCII"),
        ({"OPENAI_BASE_URL": "example.com/v1"}, {}, "OPENAI_BASE_URL must be"),
        ({"OPENAI_BASE_URL": "https://me:secret@example.com"}, {}, "OPENAI_BASE_URL must be"),
        ({}, {"roles": {"writer": {}}}, "needs a `model`"),
        (
            {},
            {"roles": {"embeddings": {"model": "a", "fallbacks": [{"model": "b"}]}}},
            "same model",
        ),
    ],
)
def test_bad_settings_are_named(chains, environment, models, told):
    with pytest.raises(FrugalError, match=told) as raised:
        chains(environment, **models)
    assert "secret" not in str(raised.value)
