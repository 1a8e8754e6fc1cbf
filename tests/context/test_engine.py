import asyncio
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from frugal.context.recall import recall
from frugal.context.tables import expand
from frugal.errors import FrugalError
from frugal.messages import text_of
from frugal.rates import Reader

texts = st.sampled_from(
    ["", "hi", "<|endoftext|> 😀", "预算改成 500", "order 12345 " * 40, "长" * 1500]
)
ids = st.sampled_from("abc")
arguments = st.sampled_from(["", "{", "[1]", '{"id": "A-1234"}', json.dumps({"x": "y " * 900})])
calls = st.builds(
    lambda id, name, arguments: {"id": id, "function": {"name": name, "arguments": arguments}},
    ids,
    st.sampled_from(["search", "get", "cancel"]),
    arguments,
)
tables = st.integers(0, 200).map(lambda n: json.dumps([{"id": 10**6 + i} for i in range(n)]))
IMAGE = [{"type": "text", "text": "see"}, {"type": "image_url", "image_url": {"url": "data:,"}}]


def messages(role, content, **more):
    return st.fixed_dictionaries({"role": st.just(role), "content": content, **more})


histories = st.lists(
    messages("user", texts | st.just(IMAGE))
    | messages("system", texts)
    | messages("assistant", texts, meta=st.just({"id": 1}))
    | messages(
        "assistant", st.none(), tool_calls=st.lists(calls, max_size=3), reasoning_content=texts
    )
    | messages("tool", texts | tables, tool_call_id=ids),
    max_size=25,
)


@given(histories, st.integers(1, 6), st.sampled_from([500, 1500, 8000]))
def test_any_history_gives_a_valid_request_within_the_window(thread, history, stride, window):
    async def run():
        t = thread(window=window)
        for at in range(0, len(history), stride):
            t.transcript += history[at : at + stride]
            await t.send()
        await t.send(window=500)

    asyncio.run(run())


@given(st.lists(st.tuples(st.sampled_from(["search", "get", ""]), tables), max_size=15))
def test_the_prefix_is_unchanged_between_folds(thread, turns):
    async def run():
        t, sent, folds = thread(thread.cached._replace(least_prefix=0), window=4000), [], 0
        for tool, result in turns:
            t.add("user", "And now?")
            await (t.use(tool, {}, result) if tool else t).send()
            assert t.context["folds"] > folds or t.request[: len(sent)] == sent
            sent, folds = t.request, t.context["folds"]
            t.add("assistant", "Here it is.")

    asyncio.run(run())


@pytest.mark.parametrize("keep", range(1, 9))
async def test_a_call_and_its_parallel_results_stay_or_go_together(thread, keep):
    t = thread(keep_messages=keep, fold_every_messages=1)
    for _ in range(3):
        await t.add("user", "Look.").use("get", {}, "one", "two", "three").send()
        t.add("assistant", "Found.")
    assert t.context["folds"] and "interrupted" not in await t.send()


async def test_a_fold_in_a_tool_loop_keeps_the_turn_and_the_last_answer(thread):
    t = thread(keep_messages=1, window=1500)
    t.add("user", "Hm?").add("assistant", "old " * 500).add("user", "And?")
    t.add("assistant", "The last answer.").add("user", "The question?")
    for n in range(5):
        seen = await t.use("get", {"n": n}, f"result {n} " + "word " * 170).send()
    assert t.context["folds"] == 1 and "[cut" not in seen
    assert all(s in seen for s in ["The last answer.", "The question?", "result 0", "result 4"])


async def test_a_summary_never_gains_system_rank(thread):
    t = thread()
    await t.chat(12)
    assert t.request[0] == {"role": "system", "content": t.policy}
    assert t.request[1]["role"] == "user" and t.context["summary"] in t.request[1]["content"]
    assert t.context["summary"].startswith("Summary") and len(t.request) >= 2 + 6


async def test_the_eighth_row_is_the_eighth_ten_turns_later(thread, rows):
    t = (
        thread()
        .add("user", "看看台灯")
        .use("search", {"q": "台灯"}, {"total": 57, "results": rows})
    )
    seen = await t.send()
    assert "total:57" in seen and "rows 1-5 of 30" in seen and "P90006" not in seen
    assert t.engine.explain(t.context)["left_out"] == ["search: rows 1-5 of 30 shown"]
    await t.add("assistant", "有这些。").chat(10)
    seen = await t.add("user", "第8个多少钱").send()
    assert "P90001" not in seen
    at = int(re.search(r"台灯\): recall\(id=(\d+)", seen)[1])
    assert expand(recall(t.transcript, id=at, row=8))["results"][0] == rows[7]


async def test_a_list_that_is_not_ranked_keeps_every_row(thread, rows):
    t = thread().add("user", "My order?").use("get_order", {}, {"items": rows})
    await t.send()
    assert expand(t.request[-1]["content"]) == {"items": rows}


@pytest.mark.parametrize("parallel", [0, 1, 10])
async def test_what_is_cut_for_the_window_is_marked_and_recoverable(thread, parallel):
    long = " ".join(f"w{n}" for n in range(6000))
    t = thread().add("user", "Read these." if parallel else long)
    await (t.use("get", {}, *[long] * parallel) if parallel else t).send()
    assert len(t.request) == 2 + parallel + bool(parallel)
    text = t.request[-1]["content"]
    while mark := re.search(r"\n\[cut; the rest: recall\(id=(\d+),offset=(\d+)\)\]$", text):
        more = recall(t.transcript, id=mark[1], offset=mark[2])
        text = text[: mark.start()] + more.partition("\n")[2]
    assert text == long


async def test_more_results_than_the_window_has_marks_for(thread):
    t = thread(window=1000).add("user", "The question?")
    assert "The question?" in await t.use("get", {}, *["word " * 50] * 200).send()


@pytest.mark.parametrize(
    "huge", ["x" * 5_000_000, "[" * 10_000 + "]" * 10_000], ids=["long", "deep"]
)
async def test_a_huge_result_is_cut_and_not_kept_in_the_context(thread, huge):
    t = thread(window=1000).add("user", "Go.").use("search", {}, huge)
    assert "[cut; the rest: recall(id=2," in await t.send()
    assert len(json.dumps(t.context)) < 20_000


async def test_a_result_is_complete_however_much_of_an_earlier_one_it_repeats(thread):
    record = {"id": 1, "address": "Flat 4, 27 Long Acre Street, Covent Garden, London WC2E 9LD"}
    t = thread(fold_every_messages=4, keep_messages=4)
    for n in range(4):
        await t.add("user", "Again?").use("get", {}, record | {"id": n}).send()
        assert expand(t.request[-1]["content"]) == record | {"id": n}
        t.add("assistant", "Here.")


async def test_reasoning_goes_back_within_its_turn_only(thread):
    t = thread().add("user", "Go.").use("get", {}, "done")
    t.transcript[1]["reasoning_content"] = "Let me look."
    await t.send()
    assert t.request[2]["reasoning_content"] == "Let me look."
    await t.add("assistant", "Done.").add("user", "Thanks.").send()
    assert "reasoning_content" not in t.request[2]


async def test_a_call_cut_short_by_a_crash_is_not_taken_for_a_success(thread):
    t = thread().add("user", "Cancel it.").use("cancel", {}, "done")
    t.transcript.pop()
    assert "interrupted" in await t.send()
    assert "interrupted" in await t.add("user", "Hello?").send()


async def test_images_and_special_tokens_pass_through(thread):
    t = thread().add("user", IMAGE).use("get", {}, "<|endoftext|> 😀")
    await t.send()
    assert t.request[1]["content"] == IMAGE and text_of(t.request[3]) == "<|endoftext|> 😀"


async def test_a_policy_that_fills_the_window_is_refused(thread):
    with pytest.raises(FrugalError, match=r"raise context\.window"):
        await thread(policy="rule " * 600, window=600).add("user", "Hi.").send()


async def test_compress_shrinks_nothing_and_truncate_needs_no_compress(thread, rows):
    t = thread().add("user", "Lamps?").use("search", {}, rows)
    prices = {"reader": Reader("model", t.rates, 0), "summary_rates": None, "summarise": None}
    compressed = await t.engine.compress(t.context, t.transcript, **prices)
    assert t.engine.request(compressed)[1:] == t.transcript
    sizes = t.engine.explain(compressed)
    assert sizes["tokens"] == sizes["raw_tokens"]
    assert t.engine.truncate(t.context, t.transcript) == t.engine.truncate(compressed)


async def test_each_new_date_is_told_once_and_outlasts_a_fold(thread):
    t = thread()
    for date in "Monday", "Monday", "Tuesday":
        before = getattr(t, "request", [])
        seen = await t.add("user", "Can I still come?", date=date).send()
        assert t.request[: len(before)] == before and t.request[-1]["content"].endswith("come?")
        t.add("assistant", "Yes.")
    assert re.findall(r"Today is (\w+)", seen) == ["Monday", "Tuesday"]
    await t.chat(12)
    assert re.findall(r"Today is (\w+)", t.context["head"]) == ["Tuesday"]


async def test_an_image_that_is_cut_or_folded_leaves_a_mark(thread):
    t = thread(window=500).add("user", "Look.").use("get", {}, "")
    t.transcript[2]["content"] = IMAGE
    assert "see\n[attachment left out: recall(id=2)]" in await t.send()
    t = thread().add("user", IMAGE).use("get", {}, "")
    t.transcript[2]["content"] = IMAGE
    await t.add("assistant", "I see.").chat(12)
    assert all(f"[attachment left out: recall(id={at})]" in t.context["head"] for at in (0, 2))


async def test_a_notice_in_a_tool_loop_parts_no_call_from_its_result_and_ends_no_request(thread):
    t = thread().add("user", "Go.").use("get", {}, "done")
    t.transcript.insert(2, {"role": "assistant", "content": "Approved.", "pinned": True})
    assert "done\nApproved." in await t.send() and t.request[-1]["role"] == "user"
