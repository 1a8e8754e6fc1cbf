import re
from pathlib import Path

import pytest

import app
from app.domains.shop.domain import domain
from frugal.routing.rules import CORE_FILES, Rules
from frugal.routing.tiers import choose_tier

ROOT = Path(app.__file__).parents[1]
SHOP_FILES = [*CORE_FILES, *domain.rules]
ANY_BUSINESS, SHOP = Rules(CORE_FILES), Rules(SHOP_FILES)


def choose(rules, text, roles=()):
    return choose_tier(rules, text, lambda role: role in ("cheap", "strong", *roles))


@pytest.mark.parametrize(
    "text",
    [
        *("Please cancel my booking", "you charged me twice", "我要退訂", "Quiero un reembolso"),
        *("Annulez ma réservation", "Ich will eine Rückerstattung", "fui cobrado duas vezes"),
        *("予約をキャンセルしたい", "This is unacceptable", "I had an allergic reaction"),
    ],
)
def test_money_complaints_and_safety_skip_the_cheap_attempt_in_any_business(text):
    choice = choose(ANY_BUSINESS, text)
    assert (choice.tier, choice.risky) == ("strong", True)


def test_the_shop_adds_its_own_routes():
    for text in [
        "where is order 1001? cancel it",
        "how do returns work and cancel my subscription",
        "how do I get a refund for order 1003",
        "我要退貨",
        "The box was empty",
        "I need a light laptop with good battery on a budget",
    ]:
        assert choose(SHOP, text).tier == "strong", text


def test_a_question_about_policy_stays_cheap():
    for text in [
        "优惠代码怎么用",
        "退款多久到账",
        "what's your refund policy",
        "what if it arrives damaged?",
        "any noise-cancelling headphones?",
    ]:
        assert choose(SHOP, text).tier == "cheap", text


def test_a_named_tier_is_used_where_it_exists():
    text = "please write a python script for me"
    assert [choose(SHOP, text, roles).tier for roles in (["code"], [])] == ["code", "strong"]


def test_the_route_in_the_docs_works(tmp_path):
    example = re.search("```toml\n(.*?)```", (ROOT / "docs/routing.md").read_text("utf-8"), re.S)
    (mine := tmp_path / "rules.toml").write_text(example[1], "utf-8")
    rules = Rules([*SHOP_FILES, mine])
    assert choose(rules, "forty of these, wholesale", ["wholesale"]).tier == "wholesale"
