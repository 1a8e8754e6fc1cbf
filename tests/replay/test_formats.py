"""One conversation in each format. LangChain's own code writes those that it can."""

import io
import json

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, messages_to_dict
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_openai import ChatOpenAI

from frugal.replay import logs

PARAMETERS = {"type": "object", "properties": {"q": {"type": "string"}}}
FUNCTION = {"name": "search", "description": "Find.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALLS = [
    {"id": n, "type": "function", "function": {"name": "search", "arguments": f'{{"q": "灯{n}"}}'}}
    for n in ("call_3_0", "call_3_1")
]
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Lamps?"},
    {"role": "assistant", "content": "Looking.", "tool_calls": CALLS},
    *({"role": "tool", "tool_call_id": call["id"], "content": '[{"id": 1}]'} for call in CALLS),
    {"role": "assistant", "content": "One."},
    {"role": "user", "content": "More?"},
    {"role": "assistant", "content": "No."},
]
MESSAGES = convert_to_messages(CHAT)
STEPS = [at for at, message in enumerate(CHAT) if message["role"] == "assistant"]


def read(*records):
    bad, data = [], "\n".join(json.dumps(record, default=str) for record in records)
    return list(logs.read(io.BufferedReader(io.BytesIO(data.encode())), bad.append)), bad


def payload(model, messages=MESSAGES):
    return model._get_request_payload(messages, **model.bind_tools(TOOLS).kwargs)


def anthropic():
    body = payload(ChatAnthropic(model="claude-sonnet-5-5", api_key="none"))
    body["messages"][1]["content"].insert(0, {"type": "thinking", "thinking": "Hm."})
    return [body]


def responses():
    body = payload(ChatOpenAI(model="gpt-6.1-sol", api_key="none", use_responses_api=True))
    *said, last = body["input"][1:]
    reasoning = {"type": "reasoning", "summary": []}
    return [body | {"instructions": "Be brief.", "input": said, "output": [reasoning, last]}]


def sharegpt():
    calls = [{"name": "search", "arguments": {"q": f"灯{call['id']}"}} for call in CALLS]
    names = {"user": "human", "assistant": "gpt", "tool": "observation"}
    said = [{"from": names[m["role"]], "value": m["content"]} for m in CHAT[1:]]
    said.insert(2, {"from": "function_call", "value": json.dumps(calls)})
    return [{"conversations": said, "system": "Be brief.", "tools": json.dumps([FUNCTION])}]


def langsmith():
    """The newest run first, as its API lists them, with other runs between."""
    collector = RunCollectorCallbackHandler(_schema_format="original+chat")
    for at in STEPS:
        model = GenericFakeChatModel(messages=iter([MESSAGES[at]]))
        model.invoke(MESSAGES[:at], {"callbacks": [collector]}, tools=TOOLS)
    runs = [run.model_dump() for run in reversed(collector.traced_runs)]
    tool = {"run_type": "tool", "inputs": {"q": "a"}, "outputs": {"output": "b"}}
    graph = {
        "run_type": "chain",
        "inputs": {"messages": CHAT[1:2]},
        "outputs": {"messages": CHAT[1:]},
    }
    return [graph, runs[0], tool, *runs[1:]]


def langsmith_wrapper():
    runs = [
        {
            "run_type": "llm",
            "inputs": {"messages": CHAT[:at], "tools": TOOLS},
            "outputs": {"choices": [{"message": CHAT[at]}]},
        }
        for at in STEPS
    ]
    return [{"run_type": "chain", "inputs": {}, "child_runs": runs}]


def langfuse():
    return [
        {
            "type": "GENERATION",
            "trace_id": str(at),
            "input": json.dumps({"messages": CHAT[:at], "tools": TOOLS}),
            "output": json.dumps(CHAT[at]),
        }
        for at in STEPS
    ]


def langfuse_handler():
    said = [
        given | ({"tool_calls": message.tool_calls} if "tool_calls" in given else {})
        for given, message in zip(CHAT, MESSAGES, strict=True)
    ]
    tool = {"role": "tool", "content": TOOLS[0]}
    calls = [
        {"type": "GENERATION", "traceId": "t", "input": [*said[:at], tool], "output": said[at]}
        for at in STEPS
    ]
    return [{"trace": {"id": "t"}, "observations": [{"type": "SPAN", "traceId": "t"}, *calls]}]


def in_parts(text, call, result, key="parts", model="assistant", tool="tool"):
    """The chat, in a format whose messages are lists of parts."""
    calls = [call(each["id"], {"q": f"灯{each['id']}"}) for each in CALLS]
    results = [result(each["id"], [{"id": 1}]) for each in CALLS]
    said = [
        {"role": model if m["role"] == "assistant" else "user", key: [text(m["content"])]}
        for m in CHAT[1:]
    ]
    said[1][key] += calls
    said[2:4] = [{"role": tool, key: results}]
    return said


def gemini():
    *said, last = in_parts(
        lambda text: {"text": text},
        lambda _, args: {"functionCall": {"name": "search", "args": args}, "thoughtSignature": "s"},
        lambda _, rows: {"text": None, "function_response": {"response": json.dumps(rows)}},
        model="model",
        tool="user",
    )
    last["parts"].insert(0, {"text": "Hm.", "thought": True})
    system = {"parts": [{"text": "Be brief."}]}
    config = {"system_instruction": system, "tools": [{"function_declarations": [FUNCTION]}]}
    asked, answer = {"contents": said, "config": config}, {"candidates": [{"content": last}]}
    return [{"type": "GENERATION", "traceId": "t", "input": asked, "output": answer}]


def open_telemetry():
    *said, last = in_parts(
        lambda text: {"type": "text", "content": text},
        lambda n, args: {"type": "tool_call", "id": n, "name": "search", "arguments": args},
        lambda n, rows: {"type": "tool_call_response", "id": n, "response": json.dumps(rows)},
    )
    metadata = {"attributes": {"gen_ai.tool.definitions": TOOLS}}
    call = {"type": "GENERATION", "traceId": "t", "metadata": json.dumps(metadata)}
    call |= {"input": json.dumps(json.dumps([CHAT[0], *said])), "output": [last]}
    side_call = {"type": "GENERATION", "traceId": "t", "input": "Name it", "output": {"name": "A"}}
    spans = [{"type": "SPAN", "traceId": "t", "input": f"{n}", "output": "b"} for n in range(5)]
    return [{"observations": [*spans, call, side_call]}]


def vercel():
    *said, _ = in_parts(
        lambda text: {"type": "text", "text": text},
        lambda n, args: {"type": "tool-call", "toolCallId": n, "toolName": "search", "input": args},
        lambda n, rows: {
            "type": "tool-result",
            "toolCallId": n,
            "output": {"type": "text", "value": json.dumps(rows)},
        },
        key="content",
    )
    tool = {"name": "search", "description": "Find.", "inputSchema": PARAMETERS}
    asked = {"system": "Be brief.", "prompt": said, "tools": [tool]}
    return [
        {
            "run_type": "llm",
            "inputs": asked,
            "outputs": {"content": [{"type": "text", "text": "No."}]},
        }
    ]


def langfuse_js():
    said = [{"role": "search", "content": m["content"]} if m["role"] == "tool" else m for m in CHAT]
    asked = {"messages": said[:-1], "tools": TOOLS}
    return [
        {"observations": [{"type": "GENERATION", "traceId": "t", "input": asked, "output": "No."}]}
    ]


def post_and_patch():
    runs = [
        run | {"id": str(n), "trace_id": "t"}
        for n, run in enumerate(langsmith_wrapper()[0]["child_runs"])
    ]
    patches = [{key: run[key] for key in ("id", "trace_id", "outputs")} for run in runs]
    return [{"post": [run | {"outputs": None} for run in runs], "patch": patches[:1]}, *patches[1:]]


FORMATS = {
    "tools as a string": lambda: [{"messages": CHAT, "tools": json.dumps(TOOLS)}],
    "dumpd": lambda: [{"messages": dumpd(MESSAGES), "tools": TOOLS}],
    "messages_to_dict": lambda: [{"messages": messages_to_dict(MESSAGES), "tools": TOOLS}],
    "model_dump": lambda: [{"messages": [m.model_dump() for m in MESSAGES], "tools": TOOLS}],
}
WRITERS = anthropic, responses, sharegpt, langsmith, langsmith_wrapper, langfuse, langfuse_handler
WRITERS += gemini, open_telemetry, vercel, langfuse_js, post_and_patch
FORMATS |= {write.__name__: write for write in WRITERS}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("listed", [False, True])
def test_every_format_reads_as_the_same_conversation(name, listed):
    [expected], _ = read({"messages": CHAT, "tools": TOOLS})
    records = FORMATS[name]()
    found, bad = read(records) if listed else read(*records)
    assert not bad and [each[1:] for each in found] == [expected[1:]]


def test_a_bare_list_of_langchain_messages_is_one_conversation():
    assert read(dumpd(MESSAGES)) == read(messages_to_dict(MESSAGES)) == read(CHAT)


def test_threads_that_begin_alike_stay_apart():
    calls = [call | {"session_id": name} for call in langfuse() for name in "ab"]
    found, _ = read(*calls[:-1])
    assert {each.id: len(each.messages) for each in found} == {"a": 8, "b": 6}


def test_a_graphs_state_serves_when_the_export_has_no_model_calls():
    [found], _ = read(langsmith()[0])
    assert found.messages == read(CHAT)[0][0].messages[1:]


def test_images_of_each_format_stay_images():
    url = "data:image/png;base64,AAAA"
    blocks = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "input_image", "image_url": url},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        {"type": "image", "base64": "AAAA", "mime_type": "image/png"},
    ]
    [found], _ = read([{"role": "user", "content": blocks}])
    assert found.messages[0]["content"] == blocks[:1] * 4


@pytest.mark.parametrize(
    ("record", "named"),
    [
        ({"chat": [{"role": "user", "parts": []}]}, "'chat'"),
        ([{"role": "user", "words": "Hi"}], "'words'"),
        ([{"role": "assistant", "content": [{"executableCode": {}}]}], "'executableCode'"),
        ([{"role": "assistant", "content": [{"type": "tool-call"}]}], "unknown format"),
        ([{"role": "user", "content": {"parts": ["Hi"]}}], "'parts'"),
        ({"input": [{"type": "computer_call"}]}, "'computer_call'"),
        ({"input": "Hi", "output": "Hello", "previous_response_id": "r"}, "previous_response_id"),
        ({"messages": CHAT, "tools": "search"}, '"tools"'),
        ({"messages": CHAT, "tools": [{"type": "web_search"}]}, "'web_search'"),
        ({"messages": CHAT, "extra": 1, "tools": 2}, '"tools"'),
        ([{"from": "observation", "value": "1"}], "answers no call"),
    ],
)
def test_an_unknown_shape_is_refused_by_name(record, named):
    found, [why] = read(record)
    assert not found and named in why
