"""Two Aegra instances on one PostgreSQL and one Redis."""

import asyncio
import json
import signal
import time
from contextlib import suppress

import httpx
import pytest

APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}


async def eventually(check, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError, TimeoutError):
            if result := await asyncio.wait_for(check(), 20):
                return result
        await asyncio.sleep(0.2)
    pytest.fail(f"{check.__name__} did not come true in {seconds} s")


def rows(cluster, query, *values):
    with cluster.db.begin() as connection:
        result = connection.exec_driver_sql(query, values or None)
        return result.all() if result.returns_rows else []


async def test_a_thread_goes_on_and_is_approved_on_the_other_instance(cluster, customer, refunds):
    # Any instance may take a queued run, so each step is done with the other one stopped.
    one, other = cluster.instances
    who = customer()
    try:
        other.stop()
        await who.ask_for_refund(one)
        one.stop()
        other.start()
        other.wait_for_health()
        await who.say(other, "yes")
        assert refunds(who) == (0, 0)
        other.stop()
    finally:
        one.stop()
        one.start()
        one.wait_for_health()
    try:
        staff = one.client(None, role="staff")
        values = await staff.runs.wait(who.thread, "agent", command=APPROVE)
    finally:
        other.stop()
        other.start()
        other.wait_for_health()
    assert refunds(who) == (1, 9900)
    assert [each["type"] for each in values["messages"]] == ["human", "ai", "human", "ai", "ai"]
    assert (await who.on(other).threads.get_state(who.thread))["values"] == values


@pytest.mark.parametrize("together", [False, True], ids=["in a burst", "at the same instant"])
async def test_four_messages_at_once_are_answered_in_order(cluster, customer, together):
    async def one_thread(who):
        clients = [who.on(each) for each in cluster.instances]
        await clients[0].threads.create(thread_id=who.thread)
        sends = [
            clients[at % 2].runs.create(
                who.thread, "agent", input={"messages": f"recommend {kind}"}
            )
            for at, kind in enumerate(["headphones", "a keyboard", "a kettle", "a mouse"])
        ]
        runs = await asyncio.gather(*sends) if together else [await each for each in sends]
        if together:
            runs.sort(key=lambda run: run["created_at"])
        await asyncio.gather(*(clients[0].runs.join(who.thread, run["run_id"]) for run in runs))
        messages = (await clients[1].threads.get_state(who.thread))["values"]["messages"]
        asked = [run["input"]["messages"][0]["content"] for run in runs]
        assert [each["content"] for each in messages[::2]] == asked
        for question, answer in zip(asked, messages[1::2], strict=True):
            assert question.split()[-1] in answer["content"].lower()

    await asyncio.gather(*(one_thread(customer()) for _ in range(5)))


async def test_no_stream_misses_an_event_in_a_rush(cluster, customer):
    async def events(client):
        run = client.runs.stream(None, "agent", input={"messages": "hello"})
        return [each.event async for each in run]

    clients = [customer().on(each) for each in cluster.instances * 2]
    streams = await asyncio.gather(*(events(client) for client in clients * 25))
    assert streams == [["metadata", "values", "values", "end"]] * 100


async def test_a_thread_goes_on_after_a_run_is_cancelled(cluster, customer):
    who, instance = customer(), cluster.instances[0]
    client = who.on(instance)
    await client.threads.create(thread_id=who.thread)
    asked = {"messages": f"refund order {who.order}"}
    async for event in client.runs.stream(who.thread, "agent", input=asked):
        if event.event == "metadata":
            await client.runs.cancel(who.thread, event.data["run_id"])
    values = await who.say(instance, f"where is order {who.order}?")
    assert "delivered" in values["messages"][-1]["content"]


@pytest.mark.parametrize(
    "moment",
    [
        "BEFORE UPDATE ON frugal_orders FOR EACH ROW",
        "BEFORE UPDATE ON frugal_actions FOR EACH ROW WHEN (NEW.status = 'done')",
    ],
    ids=["as the money moves", "after the money moved"],
)
async def test_kill_9_during_a_refund(cluster, customer, refunds, moment):
    who = customer("trusting")
    await who.ask_for_refund(cluster.instances[0])
    # A trigger holds the refund at that moment, for as long as this test holds a lock.
    stall = "BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END"
    rows(cluster, f"CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS '{stall}'")
    rows(cluster, f"CREATE TRIGGER stall {moment} EXECUTE FUNCTION stall()")

    async def stalled():
        return rows(cluster, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")

    with cluster.db.begin() as holder:
        holder.exec_driver_sql("SELECT pg_advisory_xact_lock(7)")
        client = who.on(cluster.instances[0])
        run = await client.runs.create(who.thread, "agent", input={"messages": "yes"})
        await eventually(stalled)
        assert refunds(who) == ((1, 9900) if "done" in moment else (0, 0))
        [[worker]] = rows(cluster, "SELECT claimed_by FROM runs WHERE run_id = %s", run["run_id"])
        killed, survivor = sorted(cluster.instances, key=lambda e: f"-{e.child.pid}-" not in worker)
        killed.stop(signal.SIGKILL)
    try:
        rows(cluster, "DROP FUNCTION stall CASCADE")
        values = await who.on(survivor).runs.join(who.thread, run["run_id"])
    finally:
        killed.start()
        killed.wait_for_health()
    assert refunds(who) == (1, 9900)
    assert [each["type"] for each in values["messages"]] == ["human", "ai", "human", "ai"]
    assert rows(cluster, "SELECT status FROM frugal_actions WHERE thread = %s", who.thread) == [
        ("done",)
    ]


@pytest.mark.parametrize("service", ["redis", "postgres"])
async def test_service_comes_back_after_a_restart(cluster, customer, service):
    who, process = customer(), getattr(cluster, service)
    await who.say(cluster.instances[0], "hello")
    client = who.on(cluster.instances[0])
    await client.runs.create(who.thread, "agent", input={"messages": "recommend a kettle"})
    process.stop(signal.SIGINT)
    try:
        if service == "postgres":
            assert httpx.get(f"{cluster.instances[0].url}/healthz").status_code == 503
        await asyncio.sleep(2)
    finally:
        process.start()
        process.wait_for_port()
        cluster.wait_for_postgres()
    for instance in cluster.instances:

        async def answers(instance=instance):
            values = await who.say(instance, f"where is order {who.order}?")
            return (
                "messages" in values and who.order in values["messages"][-1]["content"] and values
            )

        assert (await eventually(answers))["messages"][0]["content"] == "hello"


@pytest.mark.parametrize("missing", ["FRUGAL_SECRET", "OPENAI_BASE_URL", "FRUGAL_DATABASE_URL"])
def test_production_refuses_to_start(cluster, missing):
    # Nor does claiming to be `langgraph dev` help.
    env = {missing: "", "LANGSMITH_LANGGRAPH_API_VARIANT": "local_dev"}
    with cluster.aegra(**env).running() as server:
        assert server.child.wait(120) != 0
    assert missing.replace("AI_BASE_URL", "AI_API_KEY") in server.log.read_text().splitlines()[-1]


async def test_logs_are_json_without_messages_or_tokens(cluster, customer):
    await customer().say(cluster.instances[0], "recommend a zebra-striped kettle")
    lines = [line for each in cluster.instances for line in each.log.read_text().splitlines()]
    # Aegra names its broker before it has set its logging up.
    events = [json.loads(line)["event"] for line in lines if "Using Redis" not in line]
    assert any("/runs/stream" in event for event in events)
    assert not [line for line in lines if "zebra" in line or "eyJ" in line]


async def test_two_staff_decide_at_once_on_two_instances(cluster, customer, refunds):
    async def one_race(who, second_approves):
        await who.ask_for_refund(cluster.instances[0])
        await who.say(cluster.instances[1], "yes")
        [[action]] = rows(cluster, "SELECT id FROM frugal_actions WHERE thread = %s", who.thread)
        desks = [
            instance.client(None, role="staff", name=name).http
            for instance, name in zip(cluster.instances, "ab", strict=True)
        ]
        await asyncio.gather(*(desk.get("/api/me") for desk in desks))
        told = await asyncio.gather(
            *(
                desk.post("/api/staff/decide", json={"action": action, "approve": approve})
                for desk, approve in zip(desks, [True, second_approves], strict=True)
            )
        )
        [winner] = [name for name, each in zip("ab", told, strict=True) if each["applied"]]
        assert [each["decided_by"] for each in told] == [winner, winner]
        is_paid = winner == "a" or second_approves
        assert refunds(who) == ((1, 9900) if is_paid else (0, 0))

        reply = {"thread": who.thread, "text": "Sent twice.", "id": "the-same"}
        await asyncio.gather(*(desk.post("/api/staff/reply", json=reply) for desk in desks))
        for desk in desks:
            standing = await desk.get(f"/api/staff/thread?thread={who.thread}")
            assert standing["actions"][0]["status"] == ("done" if is_paid else "rejected")
            said = (await desk.get(f"/api/messages?thread={who.thread}"))["messages"]
            assert [bool(each.get("staff")) for each in said[-3:]] == [False, False, True]
            assert sum(each.get("status") in ("done", "rejected") for each in said) == 1

    await asyncio.gather(*(one_race(customer(), number % 3 == 0) for number in range(9)))


async def test_two_instances_deliver_each_notification_once(cluster, customer, call):
    people = [customer("watched") for _ in range(4)]
    for who, instance in zip(people, cluster.instances * 2, strict=True):
        await who.ask_for_refund(instance)
        for text in "yes", "I want to talk to a person":
            await who.say(instance, text)

    async def sent():
        return not rows(cluster, "SELECT 1 FROM frugal_notifications WHERE reminds_of IS NULL")

    await eventually(sent)
    tries = [(each["kind"], each["link"][-36:]) for each in cluster.notifications]
    events = [(kind, who.thread) for who in people for kind in ("approval", "hand_off")]
    assert sorted(tries) == sorted(events * 2)  # one try that failed, and one that did not

    found = call(
        cluster.instances[1], f"/api/staff/inbox?search={who.order}", shop="watched", role="staff"
    )
    assert [each["thread"] for each in found.json()["threads"]] == [who.thread]


async def test_a_hand_back_is_answered_once_and_the_thread_goes_on(cluster, customer, call):
    who = customer()
    for text in "I want to talk to a person", f"where is order {who.order}?":
        await who.say(cluster.instances[0], text)
    closes = [
        asyncio.to_thread(call, each, "/api/staff/close", {"thread": who.thread}, role="staff")
        for each in cluster.instances
    ]
    assert sorted(each.status_code for each in await asyncio.gather(*closes)) == [200, 409]
    said = [each["content"] for each in (await who.say(cluster.instances[1], "thanks"))["messages"]]
    assert sum("delivered" in each for each in said) == 1


async def test_idle_threads_are_deleted_with_their_checkpoints(cluster, customer):
    idle, recent, instance = customer("brief"), customer("brief"), cluster.instances[1]
    for who in idle, recent:
        await who.say(instance, "hello")
    rows(cluster, "UPDATE frugal_threads SET updated = 0 WHERE thread = %s", idle.thread)
    instance.stop()
    instance.start()
    instance.wait_for_health()

    async def gone():
        return not rows(cluster, "SELECT 1 FROM frugal_threads WHERE thread = %s", idle.thread)

    await eventually(gone)
    kept = "SELECT 1 FROM checkpoints WHERE thread_id = %s"
    assert [bool(rows(cluster, kept, who.thread)) for who in (idle, recent)] == [False, True]


async def test_withdraw_stop_and_retry_reach_a_run_from_either_instance(cluster, customer, refunds):
    async def begin(who, instance):
        await who.ask_for_refund(instance)
        await who.say(instance, "yes")

    async def said(who, instance):
        return await who.on(instance).http.get(f"/api/messages?thread={who.thread}")

    # Either instance may take a run, so each is asked to stop one that the other was given.
    pairs = [(customer(), *each) for each in (cluster.instances, cluster.instances[::-1])]
    await asyncio.gather(*(begin(who, one) for who, one, _ in pairs))
    question = {"messages": [{"role": "user", "content": "recommend a kettle", "id": "same"}]}
    cluster.provider.child.send_signal(signal.SIGSTOP)
    try:
        for who, one, other in pairs:
            run = (await who.on(one).runs.create(who.thread, "agent", input=question))["run_id"]

            async def is_begun(who=who, other=other):
                return (await said(who, other))["messages"][-1]["id"] == "same"

            await eventually(is_begun)
            client, [action] = who.on(other), (await said(who, other))["waiting"]
            await client.http.post("/api/withdraw", json={"action": action})
            assert (await said(who, one))["messages"][-1]["status"] == "withdrawn"
            assert (await client.runs.get(who.thread, run))["status"] == "running"
            late = {"action": action, "approve": True}
            await one.client(None, role="staff").http.post("/api/staff/decide", json=late)
            await client.runs.cancel(who.thread, run, wait=True)
    finally:
        cluster.provider.child.send_signal(signal.SIGCONT)
    for who, one, other in pairs:
        async for _ in who.on(other).runs.stream(who.thread, "agent", input=question):
            pass
        *_, asked, notice, answer = (await said(who, one))["messages"]
        assert (asked["id"], notice["status"]) == ("same", "withdrawn")
        assert "kettle" in answer["text"].lower() and refunds(who) == (0, 0)
