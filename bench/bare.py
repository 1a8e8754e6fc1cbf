"""One-node graphs to measure a server by: one echoes, and one calls a model and does no more."""

from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import SecretStr

model = ChatOpenAI(model="gpt-6-luna", api_key=SecretStr("none"), use_responses_api=False)


async def echo(state: MessagesState) -> MessagesState:
    return {"messages": [AIMessage(state["messages"][-1].content)]}


async def call(state: MessagesState) -> MessagesState:
    return {"messages": [await model.ainvoke(state["messages"])]}


bare = StateGraph(MessagesState).add_node(echo).add_edge(START, "echo").compile()
one_call = StateGraph(MessagesState).add_node(call).add_edge(START, "call").compile()
