import re
import tomllib
import unicodedata
from string import Formatter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from frugal.errors import FrugalError
from frugal.locales import BUILT_IN, Locales
from frugal.routing.rules import CORE_FILES, Rules
from frugal.text import nfkc

SHOP = BUILT_IN.with_name("shop")
ITALIAN = """
name = "Italiano"
[phrases]
greeting = "Ciao! Come posso aiutare?"
confirm = "{action}\\nRisponda «certamente» per confermare."
[words]
greeting = ["Buongiorno"]
yes = ["Certamente", "così sia"]
"""


def load(folder, language):
    return tomllib.loads((folder / f"{language}.toml").read_text("utf-8"))


def placeholders(phrases):
    return {key: {each[1] for each in Formatter().parse(t)} - {None} for key, t in phrases.items()}


@pytest.mark.parametrize("language", ["en", "zh", "es", "fr", "de", "pt", "ja"])
def test_each_language_has_every_phrase_with_its_placeholders(language):
    for folder in BUILT_IN, SHOP / "locales":
        own, english = load(folder, language), load(folder, "en")
        assert placeholders(own["phrases"]) == placeholders(english["phrases"])
        assert "Model-written" in (folder / f"{language}.toml").read_text("utf-8")
    assert load(BUILT_IN, language)["page"].keys() >= load(BUILT_IN, "en")["page"].keys()


@pytest.mark.parametrize("language", ["en", "zh", "es", "fr", "de", "pt", "ja"])
def test_the_words_that_a_prompt_offers_are_understood(language):
    rules = Rules(CORE_FILES)
    yes, no = re.findall('["“«„「] ?(\\w+) ?["”»“」]', rules.say("confirm", language, action=""))
    assert rules.says("yes", yes) and rules.says("no", no)


def test_a_region_falls_back_on_its_language_and_then_on_english(tmp_path):
    (tmp_path / "pt_PT.toml").write_text("[phrases]\nthanks = 'Ora essa!'")
    locales = Locales([tmp_path, tmp_path / "missing"])
    assert locales.say("thanks", "pt-PT") == "Ora essa!"
    assert locales.say("done", "pt-PT", action="x") == "Feito: x"
    assert locales.say("done", "sv", action="x") == "Done: x"
    assert [locales.best(tag) for tag in ("pt-BR", "zh-TW", "sv", "")] == ["pt", "zh", "en", "en"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_adds_a_language(tmp_path, encoding):
    (tmp_path / "it.toml").write_bytes(ITALIAN.replace("\n", "\r\n").encode(encoding))
    rules = Rules(CORE_FILES, [tmp_path])
    assert rules.locales.languages["it"] == "Italiano"
    assert rules.says("yes", "Cosi sia!") and rules.says("yes", "certamente")
    assert rules.locales.page("it") == rules.locales.page("en")


@pytest.fixture
def italian(tmp_path):
    (tmp_path / "locales").mkdir()
    (tmp_path / "locales/it.toml").write_text(ITALIAN, "utf-8")


async def test_a_projects_own_language_carries_a_refund(italian, say, model):
    assert (await say("Buongiorno"))["reply"] == "Ciao! Come posso aiutare?"
    model.then(*[("cancel_order", {"order_id": "1002"})] * 2)
    assert "«certamente»" in (await say("Vorrei annullare il mio ordine 1002"))["reply"]
    assert (await say("certamente"))["pending"]["tool"] == "cancel_order"


@pytest.mark.settings(shops={"sample": {"language": "fr"}})
async def test_a_number_keeps_the_shops_language(say):
    assert (await say("1001"))["reply"].startswith("Commande 1001 : expédiée")


def test_later_files_override_a_phrase_at_a_time(tmp_path):
    (tmp_path / "locales").mkdir()
    (tmp_path / "locales/es.toml").write_text("[phrases]\nthanks = 'domain'\ngoodbye = 'domain'")
    (tmp_path / "rules.toml").write_text("[phrases]\ngoodbye = { es = 'rules', en = 'Bye' }")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/en.toml").write_text("[phrases]\ngoodbye = 'project'")
    rules = Rules([*CORE_FILES, tmp_path / "rules.toml"], [tmp_path / "project"])
    said = [rules.say(*each) for each in [("thanks", "es"), ("goodbye", "es"), ("goodbye", "en")]]
    assert said == ["domain", "rules", "project"]
    assert rules.say("greeting", "es").startswith("¡Hola")


def test_a_bad_placeholder_is_logged_and_the_customer_still_hears(tmp_path, caplog):
    (tmp_path / "es.toml").write_text("[phrases]\ndone = 'Listo: {accion}'")
    assert Locales([tmp_path]).say("done", "es", action="x") == "Hecho: x"
    assert "es.toml" in caplog.text and "accion" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[phrase]\ndone = 'x'", "phrase"),
        ("[words]\nyes = 'si'", "words.yes"),
        ("[words]\nyes = ['si(']", "words.yes"),
        ("[words]\nyes = ['(si)?']", "any message"),
        ("[words", "TOML"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, text, cause):
    (tmp_path / "it.toml").write_text(text)
    with pytest.raises(FrugalError, match=f"it.toml.*{cause}"):
        Rules(CORE_FILES, [tmp_path])


@given(st.text(), st.integers(100, 130))
def test_normalising_in_pieces_changes_nothing_for_real_text(text, before):
    text = unicodedata.normalize("NFD", "x" * before + "がé한" * 5 + text)
    assert nfkc(text) == unicodedata.normalize("NFKC", text)


@pytest.mark.parametrize("marks", ["\u0f73", "\u0301\u0316", "\uff9e\u0334"])
def test_a_long_run_of_marks_is_never_sorted_whole(monkeypatch, marks):
    lengths, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata,
        "normalize",
        lambda form, text: lengths.append(len(text)) or normalize(form, text),
    )
    nfkc("a" + marks * 15_000)
    assert 0 < max(lengths) <= 160
