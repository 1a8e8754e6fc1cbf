"""The whole agent on a made-up recording, with its bill counted at the provider."""

import json

import pytest

from bench.recorded.__main__ import main


@pytest.fixture
def bench(hotel, tmp_path, capsys):
    def run(threads, *agents, rare=4, **options):
        log = tmp_path / "log.jsonl"
        log.write_text("\n".join(json.dumps(hotel.conversation(n, rare)) for n in range(threads)))
        main(log, agent=["graph", *agents], as_json=True, **options)
        rows = {row["agent"]: row for row in map(json.loads, capsys.readouterr().out.splitlines())}
        for row in rows.values():
            assert (row["whole_pct"], row["missed_writes"], row["stray_writes"]) == (100, 0, 0)
        return rows

    return run


@pytest.mark.parametrize("rule", [{}, {"quiet": True}, {"cache": "4096"}, {"cache": "none"}])
def test_it_beats_a_peer_and_knows_by_how_much_under_each_cache_rule(bench, rule):
    rows = bench(10, "compact-json", **rule)
    assert rows["graph"]["bill"] < rows["compact-json"]["bill"] < 1
    assert rows["graph"]["calls"] < 0.85
    assert rows["graph"]["estimate"] == pytest.approx(1, abs=0.15)


def test_as_it_ships_the_strong_model_decides_each_write_and_the_bill_is_far_less(bench):
    rows = bench(8, "shipped")
    assert rows["shipped"]["bill"] < rows["graph"]["bill"] * 0.6
    assert (rows["shipped"]["cheap_writes"], rows["shipped"]["extra_turns"]) == (0, 2)


def test_80_tools_cost_far_less_even_with_a_warm_cache(bench):
    row = bench(20, rare=77, without=["prefetch", "context"])["graph"]
    assert row["later_bill"] < 0.6 and row["estimate"] == pytest.approx(1, abs=0.15)
