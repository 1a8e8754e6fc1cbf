"""Messages that a request does without."""

import pytest


def order(number, **changes):
    items = [{"id": f"{number}-{n}77", "name": "reading lamp", "price": n + 0.5} for n in range(6)]
    return {"id": f"W{number}", "customer": "ana_4471", "status": "open", "items": items} | changes


async def with_orders(thread):
    t = thread(thread.cached, policy="rule " * 1100).add("user", "Which orders do I have?")
    await t.use("get", {}, order(1001), order(2002), order(3003)).send(reader="cheap")
    for text in "The lamps.", "Yes, those.", "Send one back.":
        await t.add("assistant", "Which?").add("user", text).send(reader="cheap")
    return t


async def test_the_strong_model_is_spared_what_the_proposed_write_does_not_use(thread):
    t = await with_orders(thread)
    seen = await t.send(reader="strong", proposal='return {"item": "2002-177", "by": "ana_4471"}')
    assert "W2002" in seen and "W1001" not in seen and "[left out: recall(id=4)]" in seen
    assert "W1001" in await t.send(reader="cheap")


async def test_it_is_spared_older_replies_but_not_their_questions_nor_what_staff_wrote(thread):
    words = "The lamp goes back, and so does its shade. " * 5
    t = thread(thread.cached, policy="rule " * 1100).add("user", "My lamp is broken.")
    t.add("assistant", f"{words}Which card? Tell me soon.").add("user", "The blue one.")
    t.use("send_back", {"note:": 1, "order": "W1001", "words": words}, "Not done yet.")
    t.add("assistant", f"Staff: {words}", pinned=True).add("assistant", f"Last: {words}")
    seen = await t.add("user", "And the other.").send(reader="strong", proposal="cancel W2002")
    assert "[left out: recall(id=1)] Which card?\nThe blue one." in seen
    assert f"Staff: {words}" in seen and f"Last: {words}" in seen
    arguments = t.request[4]["tool_calls"][0]["function"]["arguments"]
    assert arguments == '{"note:": 1, "order": "W1001", "words": "[left out: recall(id=3)]"}'


async def test_without_a_proposal_it_reads_everything(thread):
    assert "left out" not in await (await with_orders(thread)).send(reader="strong")


@pytest.mark.parametrize("proposal", ["cancel W3003", ""])
async def test_a_result_that_is_needed_later_comes_back_after_what_is_cached(thread, proposal):
    t = await with_orders(thread)
    await t.send(reader="strong", proposal="cancel W2002")
    t.add("assistant", "Done.").add("user", "And the last one.")
    for _ in range(2):
        before = t.request
        seen = await t.send(reader="strong", proposal=proposal)
        assert t.request[: len(before)] == before and seen.count("3003-177") == 1
    assert ("W1001" in seen) == (not proposal)


@pytest.mark.parametrize(
    ("later", "is_cached", "is_left_out"),
    [
        (order(1001, status="cancelled"), False, True),
        (order(1001, status="cancelled"), True, False),
        (order(1001, items=order(1001)["items"][1:]), False, False),
        (order(1001, id="W1002"), False, False),
    ],
)
async def test_a_record_gives_way_to_its_later_state(thread, later, is_cached, is_left_out):
    t = thread(thread.cached if is_cached else thread.uncached, policy="rule " * 1100)
    await t.add("user", "Cancel it.").use("get", {}, order(1001)).send()
    seen = await t.use("cancel", {}, later).send()
    assert ("[left out: recall(id=2)]" in seen) == is_left_out
    assert "left out" not in t.request[-1]["content"]


async def test_a_write_drawn_from_a_records_old_state_is_read_beside_its_latest(thread):
    t = thread(thread.cached, policy="rule " * 1100).add("user", "Refund a lamp.")
    await t.use("get", {}, order(1001, refundable=250), order(2002)).send(reader="cheap")
    t.add("assistant", "Done.").add("user", "Now the rest.")
    await t.use("get", {}, order(1001, refundable=175)).send(reader="cheap")
    seen = await t.send(reader="strong", proposal='refund {"order": "W1001", "amount": 250}')
    assert "175" in seen and "W2002" not in seen
