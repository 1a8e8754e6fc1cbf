"""`compress` and `truncate` in the graph, and the stored context."""

import json

import pytest

from frugal.context.recall import recall
from frugal.storage import contexts, transcript

ODD = "Tell me something about lighthouses"
PLACE = {"shop": "sample", "thread": "t"}


@pytest.mark.parametrize("left_out", [["truncate"], ["compress"], ["compress", "truncate"]])
async def test_either_node_can_be_left_out(agent, say, model, monkeypatch, left_out):
    import graphs.agent

    for name in left_out:

        async def skip():
            return {}

        skip.__name__ = name
        monkeypatch.setattr(graphs.agent, name, skip)
    agent.graph = graphs.agent.wire(agent.kit, agent.saver)
    for _ in range(2):
        model.then(("search_products", {"query": "耳机"}), "Found some.")
        assert (await say(ODD))["reply"] == "Found some."
        assert model.requests[-1]["messages"][-1]["role"] == "tool"
        if "truncate" in left_out:
            assert len(json.loads(model.last_result)["results"]) == 30
        else:
            assert "[rows 1-5 of 30" in model.last_result


async def test_abandoned_messages_stay_out_of_the_view_and_of_recall(agent, say, model):
    await say(ODD)
    gone = [
        {"role": "user", "content": "A red umbrella", "meta": {"abandoned": True}},
        transcript.reply("No umbrella today.", abandoned=True),
    ]
    await agent.kit.db.run(transcript.append, new=gone, **PLACE)
    await say("And about tides?")
    assert "umbrella" not in str(model.requests[-1]) and ODD in str(model.requests[-1])
    messages = contexts.for_engine(await agent.kit.db.run(transcript.read, **PLACE))
    assert recall(messages, query="umbrella").startswith("Nothing found")


@pytest.mark.settings(context={"fold_every_messages": 2, "keep_messages": 2})
async def test_a_context_of_the_first_release_goes_on(agent, say, model):
    await say(ODD)
    old = {
        "summary": "OLD-SUMMARY",
        "facts": {"given": ["order 7731"], "wants": ["I need a lamp"], "done": ["pay() -> ok"]},
        "head": "OLD-NOTES",
        "head_tokens": 8,
        "view": [{"at": 0, "message": {"role": "user", "content": ODD}, "tokens": 10}],
        **{"cut": 0, "seen": 1, "taken": 1, "raw_tokens": 10, "calls": 1, "folds": 1},
        "guide_tokens": 450,
    }
    await agent.kit.db.run(contexts.save, context=old, **PLACE)
    for text in "And about tides?", "And about gulls?":
        await say(text)
    notes = model.requests[-1]["messages"][1]["content"]
    assert all(text in notes for text in ("order 7731", "I need a lamp", "pay() -> ok", ODD))
    assert "OLD-SUMMARY" in str(model.side_requests)


async def test_what_the_strong_model_reads_after_a_pass_up_is_shown_to_it(say, model):
    proposal = "cancel_order", {"order_id": "1002"}
    model.then(proposal, ("search_products", {"query": "耳机"}), "Try these instead.")
    assert (await say(ODD))["tier"] == "strong"
    assert "[rows 1-5 of 30" in model.last_result
