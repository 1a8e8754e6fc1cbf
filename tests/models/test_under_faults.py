"""The whole graph against a provider that keeps failing."""

from collections import Counter

import pytest

from frugal.cost import reports
from frugal.cost.ledger import calls
from frugal.messages import text_of
from frugal.settings import Settings
from frugal.storage import transcript

KINDS = "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens"


@pytest.fixture
def settings(tmp_path):
    return Settings(home=tmp_path, models={"backoff": 0}, without={"free", "cache", "prefetch"})


async def test_many_turns_with_one_call_in_five_failing(agent, say):
    provider, db = agent.kit.models.provider, agent.kit.db
    provider.fail_rate = 0.2
    provider.faults += ["empty", "cut"]
    provider.rules = lambda request: {
        "role": "assistant",
        "content": "All of this, to the very end.",
    }
    said, metered = {f"t{n}": [] for n in range(10)}, Counter()
    for turn in range(120):
        thread, text = f"t{turn % 10}", f"Tell me something about gift idea {turn}"
        report = await say(text, thread, on_text=(lambda *_: None) if turn % 3 == 0 else None)
        assert report["reply"] == "All of this, to the very end." or report["tier"] == "none"
        said[thread] += [text, report["reply"]]
        metered.update({name: report[name] for name in ("model_calls", "input_tokens")})
        metered["unanswered"] += report["tier"] == "none"

    with db.begin() as connection:
        for thread, texts in said.items():
            assert list(map(text_of, transcript.read(connection, "sample", thread))) == texts
        rows = connection.execute(calls.select().filter_by(billed=True)).mappings().all()
        whole = reports.spending(connection, None, 0)[0]
    assert (whole["calls"], whole["input_tokens"]) == (
        metered["model_calls"],
        metered["input_tokens"],
    )
    assert {row["outcome"] for row in rows} == {"ok", "empty", "cut"}
    assert metered["unanswered"] < 6  # three failures in a row: 8 in 1,000
    for model, billed in provider.billed.items():
        reported = [row for row in rows if row["model"] == model and not row["estimated"]]
        assert len(reported) == billed["calls"]
        assert [sum(row[kind] for row in reported) for kind in KINDS] == [billed[k] for k in KINDS]
    assert whole["estimated_calls"] == sum(b["unreported_calls"] for b in provider.billed.values())
