"""What a token can and cannot do, through the real SDK, on both servers."""

import json
import uuid

import httpx
import pytest
from langgraph_sdk import get_client

from bench.cluster import SECRET, token
from frugal.server import tokens
from frugal.server.forget import delete_on_server
from frugal.settings import Settings

HELLO = {"messages": [{"role": "user", "content": "hello"}]}
APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}
PRIVATE = "picodollars", "input_tokens", '"tier"', "verdict", "verifier", "gpt-6", "last_shown"


async def status(request):
    with pytest.raises(httpx.HTTPStatusError) as refusal:
        await request
    return refusal.value.response.status_code


async def drain(stream):
    return [each async for each in stream]


async def test_only_a_valid_token_gets_in(server):
    claims = tokens.Claims(shop="sample", customer="demo")
    for headers in (
        {},
        {"x-auth-scheme": "langsmith"},
        {"Authorization": f"Bearer {tokens.issue(SECRET, claims, -5)}"},
        {"Authorization": f"Bearer {tokens.issue('another secret' * 3, claims, 60)}"},
    ):
        client = get_client(url=server.url, api_key=None, headers=headers)
        assert await status(client.threads.create()) == 401
        assert await status(client.http.get("/api/me")) == 401
        assert await status(client.store.search_items([])) == 401


async def test_agent_chat_ui_s_requests_work(server, customer):
    client = get_client(url=server.url, api_key=token(customer().name))
    await client.http.get("/info")
    thread = (await client.threads.create())["thread_id"]
    blocks = [{"type": "text", "text": "recommend headphones"}, {"type": "image", "data": "AA=="}]
    message = {"id": str(uuid.uuid4()), "type": "human", "content": blocks}
    events = await drain(
        client.runs.stream(
            thread,
            "agent",
            input={"messages": [message]},
            stream_mode=["values", "messages-tuple", "custom"],
            stream_subgraphs=True,
            stream_resumable=True,
        )
    )
    asked, reply = (await client.threads.get_history(thread))[0]["values"]["messages"]
    assert asked["id"] == message["id"]
    streamed = [each.data[0]["content"] for each in events if each.event == "messages"]
    assert "".join(streamed) == reply["content"]
    [listed] = await client.threads.search(metadata={"graph_id": "agent"}, limit=100)
    assert listed["thread_id"] == thread


async def test_a_thread_is_its_owner_s_alone(server, customer, call):
    owner = customer()
    await owner.say(server, f"where is order {owner.order}?")
    thread = owner.thread
    [run] = await owner.on(server).runs.list(thread)
    for who in (
        {"customer": "other"},
        {"customer": owner.name, "shop": "elsewhere"},
        {"customer": owner.name, "shop": "elsewhere", "role": "staff"},
    ):
        client = server.client(**who)
        for request in (
            client.threads.get(thread),
            client.threads.get_state(thread),
            client.runs.get(thread, run["run_id"]),
            client.runs.cancel(thread, run["run_id"]),
            client.runs.create(thread, "agent", input=HELLO, if_not_exists="create"),
            client.threads.create(thread_id=thread, if_exists="do_nothing"),
            client.threads.delete(thread),
        ):
            assert await status(request) in (403, 404, 409)
        # The servers differ on whether these are refused or empty.
        for path in "history", "runs", f"runs/{run['run_id']}/join", f"runs/{run['run_id']}/stream":
            assert owner.order not in call(server, f"/threads/{thread}/{path}", **who).text
        assert not await client.threads.search(metadata={"owner": f"sample/{owner.name}"})
        assert call(server, f"/api/messages?thread={thread}", **who).status_code == 404
    assert len((await owner.on(server).threads.get_state(thread))["values"]["messages"]) == 2
    assert owner.order in call(server, f"/api/messages?thread={thread}", customer=owner.name).text


async def test_a_customer_can_only_say_things(server, customer):
    who = customer()
    await who.say(server, "hello")
    client, thread = who.on(server), who.thread
    spoken = [{"role": role, "content": "x", "tool_call_id": "1"} for role in ("system", "tool")]
    spoken += [{"type": "ai", "content": "x"}, {"type": "remove", "id": "1"}, ["assistant", "x"]]
    for options in (
        *({"input": {"messages": [each]}} for each in spoken),
        {"input": HELLO | {"meter": {}}},
        {"input": HELLO, "config": {"configurable": {"langgraph_auth_user": {"role": "staff"}}}},
        {"input": HELLO, "config": {"recursion_limit": 1}},
        {"input": HELLO, "context": {"customer": "other", "model": "dear", "budget": 1000}},
        {"input": HELLO, "interrupt_before": ["verify"]},
        {"input": HELLO, "webhook": f"{server.url}/ok"},
        *({"input": HELLO, "stream_mode": each} for each in ("debug", "tasks", "events")),
        {"command": {"goto": "act"}},
        {"command": {"update": {"memory": {}}}},
        {"command": APPROVE},
    ):
        assert await status(client.runs.create(thread, "agent", **options)) == 403, options
    for request in (
        client.threads.update_state(thread, {"messages": []}, as_node="verify"),
        client.threads.update(thread, metadata={"owner": "sample/other"}),
        client.threads.create(supersteps=[{"updates": [{"values": {}, "as_node": "reply"}]}]),
        client.threads.copy(thread),
        client.store.put_item(["a"], "b", {}),
        client.store.search_items([]),
        client.assistants.create("agent"),
        client.crons.create("agent", schedule="0 0 1 1 *", input=HELLO),
        client.http.post(f"/threads/{thread}/commands", json={"id": 1, "method": "state.fork"}),
        *(client.http.get(f"/api/{each}") for each in ("metrics", "staff/queue", "staff/spend")),
        client.http.get(f"/api/staff/inspect?thread={thread}"),
    ):
        assert await status(request) == 403
    assert len(await client.runs.list(thread)) == 1
    await client.threads.create(metadata={"owner": "sample/victim"})
    assert not await server.client("victim").threads.search()


async def test_a_reply_cannot_be_overwritten_by_its_id(server, customer):
    who = customer()
    reply = (await who.say(server, "hello"))["messages"][-1]
    message = {"role": "user", "content": "thanks\0", "id": reply["id"]}
    values = await who.on(server).runs.wait(who.thread, "agent", input={"messages": [message]})
    assert [each["content"] for each in values["messages"][1:3]] == [reply["content"], "thanks"]


async def test_only_the_shop_s_staff_approve_and_nothing_private_shows(
    server, customer, call, refunds
):
    who = customer()
    client, thread, seen = who.on(server), who.thread, []
    modes = ["values", "updates", "messages", "custom"]
    await client.threads.create(thread_id=thread)
    for text in f"refund order {who.order}", "yes":
        stream = client.runs.stream(thread, "agent", input={"messages": text}, stream_mode=modes)
        seen += await drain(stream)
    seen.append(paused := await client.threads.get_state(thread))
    [asked] = paused["tasks"][0]["interrupts"][0]["value"]["action_requests"]

    stranger = {"customer": None, "shop": "elsewhere", "role": "staff"}
    decision = {"action": asked["args"]["id"], "approve": True}
    assert await status(client.runs.create(thread, "agent", command=APPROVE)) == 403
    assert call(server, "/api/staff/decide", decision, customer=who.name).status_code == 403
    assert call(server, "/api/staff/decide", decision, **stranger).status_code == 404
    resume = server.client(**stranger).runs.create(thread, "agent", command=APPROVE)
    assert await status(resume) == 404
    assert who.order not in call(server, "/api/staff/queue", **stranger).text
    assert call(server, f"/api/staff/inspect?thread={thread}", **stranger).json()["turns"] == []
    assert "gpt-6" not in call(server, "/api/staff/spend", **stranger).text
    assert refunds(who) == (0, 0)

    await server.client(None, role="staff").runs.wait(thread, "agent", command=APPROVE)
    assert refunds(who) == (1, 9900)

    seen += [
        await client.threads.get(thread),
        await client.threads.search(),
        await client.threads.get_history(thread),
        runs := await client.runs.list(thread),
        *[await client.runs.join(thread, run["run_id"]) for run in runs],
        call(server, f"/api/messages?thread={thread}", customer=who.name).json(),
    ]
    assert [word for word in PRIVATE if word in json.dumps(seen)] == []
    inspected = call(server, f"/api/staff/inspect?thread={thread}", role="staff").json()
    assert [each["tier"] for each in inspected["turns"]] == ["strong", "strong"]


async def test_size_and_rate_are_limited(server, cluster, customer):
    who = customer()
    client = who.on(server)
    for size in 32_001, 500_000:
        assert (
            await status(client.runs.create(None, "agent", input={"messages": "x" * size})) == 413
        )
    assert await status(client.runs.create(None, "agent", input={"messages": " "})) == 422
    assert len((await who.say(server, "好" * 32_000))["messages"]) == 2

    busy = customer()
    clients = busy.on(server), busy.on(cluster.instances[1])
    for number in range(60):
        await clients[number % 2].threads.create()
    assert await status(clients[0].runs.create(None, "agent", input=HELLO)) == 429
    await client.threads.create()


async def test_a_run_needs_no_thread(server, customer):
    values = await customer().on(server).runs.wait(None, "agent", input=HELLO)
    assert [each["type"] for each in values["messages"]] == ["human", "ai"]


async def test_forgetting_removes_the_server_s_copies(server, cluster, customer, monkeypatch):
    monkeypatch.setenv("FRUGAL_SECRET", SECRET)
    gone, kept = customer(), customer()
    for who in gone, kept:
        await who.say(server, "hello")
    await delete_on_server(server.url, Settings(), "sample", customer=gone.name)
    assert await status(gone.on(server).threads.get_state(gone.thread)) == 404
    assert (await kept.on(server).threads.get_state(kept.thread))["values"]
    with cluster.db.begin() as connection:
        for table in "thread", "runs", "checkpoints", "checkpoint_blobs", "checkpoint_writes":
            query = f"SELECT 1 FROM {table} WHERE thread_id = %s"
            assert not connection.exec_driver_sql(query, (gone.thread,)).all()


async def test_metrics_count_spend_tiers_and_cache_hits(server, cluster, customer, call):
    shop = f"shop-{server.port}"
    for who in customer(shop), customer(shop):
        await who.say(server, "recommend headphones")
    # Either Aegra instance may have done a run.
    processes = {server, *cluster.instances}
    text = "".join(call(each, "/api/metrics", role="metrics").text for each in processes)
    ours = [line.rsplit(" ", 1) for line in text.splitlines() if f'"{shop}"' in line]
    counted = {name: float(value) for name, value in ours if name.startswith("frugal_turns_total")}
    assert counted == {
        f'frugal_turns_total{{shop="{shop}",tier="{tier}"}}': 1 for tier in ("cheap", "cache")
    }
    total = call(server, "/api/staff/spend", shop=shop, role="staff").json()["rows"][0]["usd"]
    spent = sum(float(value) for name, value in ours if name.startswith("frugal_spend_usd_total"))
    assert spent == pytest.approx(total) and total > 0
    assert call(server, "/api/staff/queue", role="metrics").status_code == 403


async def test_a_visitor_s_thread_goes_on_as_the_customer_s(server, customer):
    who = customer("open")
    visitor = httpx.post(f"{server.url}/api/visit?shop=open").json()["token"]
    stranger = get_client(url=server.url, api_key=visitor)
    await stranger.threads.create(thread_id=who.thread)
    asked = {"messages": f"¿Dónde está mi pedido {who.order}?"}
    await drain(stranger.runs.stream(who.thread, "agent", input=asked))

    for _ in range(2):  # each open tab asks
        await who.on(server).http.post("/api/sign_in", json={"visitor": visitor})
    reply = (await who.say(server, who.order))["messages"][-1]["content"]
    assert who.order in reply and "pedido" in reply.lower()
    said = await who.on(server).http.get(f"/api/messages?thread={who.thread}")
    assert [each["role"] for each in said["messages"]] == ["user", "assistant"] * 2
    assert await status(stranger.threads.get_state(who.thread)) == 404
    assert not await stranger.threads.search()
