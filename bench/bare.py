"""The least that a server can be asked to run: one node, which echoes and calls no model."""

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph


async def echo(state: MessagesState) -> MessagesState:
    return {"messages": [AIMessage(state["messages"][-1].content)]}


graph = StateGraph(MessagesState).add_node(echo).add_edge(START, "echo").compile()
