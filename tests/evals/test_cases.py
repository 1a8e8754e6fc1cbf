import json
import re
from pathlib import Path
from statistics import fmean

import pytest
from typer.testing import CliRunner

from frugal import project
from frugal.cli import build
from frugal.errors import FrugalError
from frugal.evals.cases import load_cases, matches, says
from frugal.evals.suite import run_case
from frugal.testing import StandIn
from frugal.testing.server import Served, serving

SHIPPED = project.BUNDLED / "app/domains/shop/evals"
HEAD = '[[case]]\nname = "one"\n[[case.turn]]\n'
KETTLE = HEAD + 'say = "Recommend a kettle under 80"\n'


def test_routings_share_of_the_saving_is_shown_apart():
    """tests/test_guide.py runs all of these cases."""
    arguments = ["eval", str(SHIPPED), "--json", "--against", "no-savings", "--only", "product"]
    result = CliRunner().invoke(build(), arguments)
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(rows) >= 5 and result.exit_code == 0
    routing, others = map(float, re.findall(r"\$(\S+) by", result.stderr))
    saved = fmean(row["against"]["usd"] - row["usd"] for row in rows)
    assert routing > 0 and others > 0 and routing + others == pytest.approx(saved, abs=2e-6)


@pytest.mark.parametrize(
    ("check", "told"),
    [
        ('calls = "refund_order"', "no call to refund_order; the calls were: search_products"),
        ('calls = {tool = "search_products", arguments = {max_price = 8}}', "no call to"),
        ('no_calls = "search_products"', "search_products was called"),
        ("reply_has = [79, 9]", "the reply lacks '9'"),
        ('reply_lacks = "KETTLE"', "the reply has 'KETTLE'"),
        ('tier = "strong"', "the tier was cheap"),
        ("waiting = true", "waiting is false"),
        ("handed_off = true", "handed_off is false"),
        ('data = {tool = "list_orders", has = [{order_id = "2001"}]}', "list_orders lacks"),
        ('data = {tool = "get_order", arguments.order_id = "77", has = "77"}', "get_order {"),
        ('[[case.turn]]\nstaff = "approve"', "turn 2: nothing waits for staff"),
    ],
)
def test_each_check_can_fail(evaluate, check, told):
    result, [row] = evaluate(KETTLE + check)
    [failure] = row["failures"]
    assert told in failure and not row["passed"] and result.exit_code == 1


def test_a_refused_message_fails_its_case_and_no_other(evaluate):
    refused = f'{HEAD}say = "{"word " * 8000}"\nwaiting = false\n'
    _, rows = evaluate(f"{refused}{KETTLE.replace('one', 'two')}waiting = false")
    assert [row["passed"] for row in rows] == [False, True] and "too long" in rows[0]["failures"][0]


def test_a_case_can_cost_too_much(tmp_path):
    (tmp_path / "cases.toml").write_text(f"max_usd = 0.000001\n{KETTLE}")
    [failure] = run_case(*load_cases(tmp_path)).failures
    assert "max_usd is 1e-06" in failure


def test_values_are_compared_as_a_person_would():
    assert says("It is ¥4,829.00.", "4829") and says("ＳＦ１２ ok", "sf12")
    assert not any(says(text, "99") for text in ("199", "99.5", "1.99", "1,099"))
    assert matches({"id": 7, "sum": 30}, {"id": "7", "sum": 30.0, "more": 1})
    assert not matches({"id": "007"}, {"id": "7"}) and not matches({"id": "none"}, {})
    assert not matches([], [1]) and not matches(True, 1)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", "cases.toml has no [[case]]"),
        (HEAD + "say = yes", "line 4"),
        (HEAD + 'sya = "Hi"', "case 1 (one), turn 1, sya: no such key"),
        (HEAD + 'tier = "cheap"', "case 1 (one), turn 1: Value error, give either `say`"),
        (KETTLE + 'tier = "dear"', "turn 1, tier 1: Input should be"),
        (KETTLE + 'reply_has = ""', "turn 1, reply_has 1"),
        (KETTLE, "it has no check"),
        (KETTLE + "calls = []", "it has no check"),
        (KETTLE + 'data = {tool = "list_orders", has = {}}', "data 1, has"),
        (f'shop = "smaple"\n{KETTLE}waiting = false', "the shop 'smaple' has no data"),
        (KETTLE + 'no_calls = {tool = "refund_order", arguments.order = 1}', "no argument 'order'"),
        (KETTLE + 'no_calls = {tool = "list_orders", arguments.all = 1}', "no argument 'all'"),
        (f"{KETTLE}waiting = false\n" * 2, "2 cases have the name 'one'"),
        (KETTLE + 'no_calls = "refund"', "Case 'one': there is no tool 'refund'"),
        (KETTLE + 'data = {tool = "cancel_order", has = "x"}', "needs a read-only tool"),
    ],
)
def test_a_mistake_is_named_before_anything_is_spent(evaluate, text, told):
    result, _ = evaluate(text)
    assert isinstance(result.exception, FrugalError) and told in str(result.exception)
    assert "will cost" not in result.stderr


def test_the_cap_holds_over_all_runs(evaluate):
    refund = HEAD + 'say = "Please refund order 1003, it leaks"\nwaiting = false'
    result, [row] = evaluate(refund, "--repeat", 50, "--cap", 0.08)
    assert 0 < row["passes"] == row["runs"] < 50 and row["usd"] * row["runs"] <= 0.08
    assert not row["passed"] and "cap" in str(result.exception)
    assert result.stderr.index("will cost about") < result.stderr.index("[1/50]")


def test_two_prompts_are_compared(evaluate, monkeypatch):
    def repeats_its_prompt(request):
        return {"role": "assistant", "content": request["messages"][0]["content"]}

    monkeypatch.setattr("frugal.testing.for_domain", lambda _: StandIn(repeats_its_prompt))
    Path("other").mkdir()
    Path("other/new.md").write_text("Be a pirate.")
    Path("other/b.toml").write_text('[domains.shop]\nprompt = "new.md"')
    options = "--against", "other/b.toml", "--repeat", 3
    result, [row] = evaluate(KETTLE + 'reply_lacks = "pirate"', *options)
    assert (row["passes"], row["against"]["passes"], result.exit_code) == (3, 0, 1)
    assert "3 of 3 runs passed, 100% (95% interval 44% to 100%)" in result.stderr
    assert "Cases that differ: one." in result.stderr


def test_a_variable_cannot_silently_undo_a_comparison(evaluate, monkeypatch):
    monkeypatch.setenv("FRUGAL_STRONG_MODEL", "gpt-6.1-sol")
    Path("b.toml").write_text('[models.roles.strong]\nmodel = "gpt-6-luna"')
    result, _ = evaluate(KETTLE + "waiting = false", "--against", "b.toml")
    assert "the environment overrides it" in str(result.exception)


@pytest.mark.parametrize("holds", [True, False])
def test_one_model_judges_both_settings(evaluate, holds):
    judges = []

    def respond(_, body):
        request, text = json.loads(body), "Try the blue one."
        if '"holds"' in request["messages"][0]["content"]:
            judges.append(request["model"])
            assert text in request["messages"][1]["content"]
            text = json.dumps({"holds": holds, "reason": "Because."})
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 0, "total_tokens": 100}
        return Served(json.dumps({"choices": [choice], "usage": usage}).encode())

    Path("b.toml").write_text('[models.roles.strong]\nmodel = "other"')
    case = KETTLE + 'judge = "It is polite."'
    with serving(respond, 0) as url:
        models = f'[models]\nprovider = "local"\nproviders.local.base_url = "{url}"\n'
        Path("frugal.toml").write_text(models)
        assert "The cap needs a price" in str(evaluate(case)[0].exception)
        prices = (f"prices.{name} = {{input = 1, output = 1}}\n" for name in ("local", "other"))
        Path("frugal.toml").write_text(models + "".join(prices))
        _, [row] = evaluate(case, "--against", "b.toml")
    assert row["passed"] == row["against"]["passed"] == holds and judges == ["local", "local"]
    assert row["usd"] == 0.0002  # the reply and its check, without the judge's call


def test_a_stored_thread_becomes_a_case(evaluate, request):
    def frugal(*arguments, stdin=""):
        return CliRunner().invoke(build(), arguments, input=stdin)

    said = 'Where is order 1009?\nRefund order 1003, it "leaks" \\ 漏水\nyes\n'
    frugal("chat", "--thread", "t", stdin=said)
    action = json.loads(frugal("approvals", "list", "--json").stdout)["id"]
    assert frugal("approvals", "reject", action).exit_code == 0
    assert frugal("eval", "new/t.toml", "--from-thread", "t").exit_code == 0
    assert "exists" in str(frugal("eval", "new/t.toml", "--from-thread", "t").exception)
    [case] = load_cases("new")
    where, refund, yes, staff = case.turn
    assert ["SF1407990385017"] in where.reply_has and yes.waiting and staff.staff == "reject"
    assert refund.calls[0].arguments == {"order_id": "1003"}
    text = Path("new/t.toml").read_text()
    assert evaluate(text)[1][0]["passed"]
    request.getfixturevalue("scripted")  # a model that does nothing
    assert not evaluate(text)[1][0]["passed"]
