import pytest

from app.domains.shop.domain import domain
from frugal.errors import FrugalError
from frugal.routing.rules import CORE_FILES, Rules

RULES = Rules([*CORE_FILES, *domain.rules])

# For each word list: the messages that plainly say it, and look-alikes that a model must read.
SAYINGS = {
    "yes": (
        "确认|確認！|是的，确认|嗯，可以|yes please|OK.|Yes, go ahead, thanks|Sí|¡si, por favor!|"
        "Oui, je confirme|Ja, bitte|Sim, confirmo|はい、お願いします|ＹＥＳ",
        "yes but only half|确认吗?|确认？|好的，我再想想|不确认|是不是|对吧|ok?|ok...|好的…|嗯|"
        "thanks|yes, no|yesterday|not sure|yes if it is free|确认一下|可以退一半|yes 50|"
        "好的😡|取消|"
        "si es gratis|sino|claro que no|ja ja|jaja|oui mais|danke|いいです|はい？|simples|you",
    ),
    "no": (
        "no|No thanks.|don’t|never mind|不用了，謝謝|算了吧|No, gracias|non merci|Nein danke|"
        "nao|いいえ",
        "no problem|不错|不要了|no, refund the other one|cancel|没问题|no sé|nein, die andere",
    ),
    "wants_person": (
        "I want to talk to a human|get me a real person|agent|can I speak with someone?|轉人工|"
        "人工客服|叫你们经理来|不要机器人，我要人工|Quiero hablar con una persona|"
        "¿Puedo hablar con un agente?|Je veux parler à un conseiller|quero falar com um atendente|"
        "Ich möchte mit einem Menschen sprechen|オペレーターにつないでください",
        "退款要人工审核吗|Try again, and if that fails I'd like a human.|no need for a human|"
        "are you a human?|I don't want to talk to a human|不用转人工|先别转人工|你是真人吗|"
        "安装要人工费吗|I need a manager chair|fix it, or else get me a human|the manager|"
        "una persona|eine Person|une personne|uma pessoa|no quiero hablar con una persona",
    ),
    "never_mind_person": (
        "不用转人工了|never mind, I don't need a human|ya no necesito un agente|"
        "plus besoin d'un conseiller|ich brauche keinen Mitarbeiter mehr|"
        "não preciso mais de atendente|オペレーターは不要です",
        "转人工|never mind the refund|I don't need a human to tell me that",
    ),
    "withdraw": ("Do not cancel after all|I withdraw my request|不退了", "never mind|no|cancel"),
}


@pytest.mark.parametrize("name", SAYINGS)
def test_only_a_plain_message_is_taken_at_its_word(name):
    plain, doubtful = (each.split("|") for each in SAYINGS[name])
    assert [text for text in plain + doubtful if RULES.says(name, text)] == plain


def test_a_yes_may_name_its_own_action_only():
    assert RULES.says("yes", "Yes, cancel it", "verb_cancel_order")
    assert not RULES.says("yes", "Yes, cancel it", "verb_refund_order")
    assert not RULES.says("yes", "cancel it", "verb_cancel_order")


def test_every_pattern_and_route_is_sound():
    for name in RULES.patterns:
        assert not RULES.pattern(name).fullmatch("") or name == "rest_of_clause", name
    assert {name for r in RULES.routes for name in r.when + r.ignore} <= RULES.patterns.keys()
    assert RULES.tables["attributes"].keys() <= RULES.patterns.keys()


def test_a_later_file_adds_to_a_pattern_and_its_routes_come_first(tmp_path):
    (mine := tmp_path / "rules.toml").write_text(
        "[patterns]\ncomplaint = ['\\bmeh\\b{bang}']\nbang = ['!']\n"
        "[[routes]]\ntier = 'vip'\nreason = 'mine'\nwhen = ['bang']\n",
        "utf-8-sig",
    )
    rules = Rules([*CORE_FILES, mine])
    assert rules.has("complaint", "真是meh!")
    assert rules.has("complaint", "ridiculous")
    assert rules.routes[0].tier == "vip"


def test_examples_add_up_and_decide_which_a_message_is_like(tmp_path):
    (one := tmp_path / "one.toml").write_text("[examples]\nbulk = ['forty crates for our hotel']")
    with pytest.raises(FrugalError, match="routine"):
        Rules([one]).log_odds("bulk", "crates")
    (two := tmp_path / "two.toml").write_text(
        "[examples]\nbulk = ['公司团购']\nroutine = ['is it blue', '有蓝色吗']", "utf-8"
    )
    rules = Rules([one, two])
    assert min(rules.log_odds("bulk", text) for text in ["ten crates", "想团购"]) > 0
    assert rules.log_odds("bulk", "blue one") < 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[patterns]\nmine = 'x'", "patterns.mine.*list"),
        ("[patterns]\nmine = ['(']", "'mine' is missing or bad"),
        ("[patterns]\nmine = ['{mine}']", "'mine' is missing or bad"),
        ("[[routes]]\ntier = 'x'\nreason = 'y'", "when"),
        ("[patterns", "TOML"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, text, cause):
    (mine := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(FrugalError, match=cause):
        Rules([mine]).pattern("mine")
