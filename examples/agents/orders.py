"""Tells a customer the status of an order, with LangGraph and a tool."""

import json
import sys
import zlib
from typing import Any

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

STATUSES = ["packed", "shipped", "delayed", "delivered", "cancelled"]


def status_of(order: int) -> str:
    """Stands in for a database."""
    return STATUSES[zlib.crc32(str(order).encode()) % len(STATUSES)]


def look_up(order: int) -> str:
    """Gives the status of an order."""
    return f"Order {order} is {status_of(order)}."


TOOLS = [tool(look_up)]


def assistant(model: ChatOpenAI) -> Any:
    def search(state: MessagesState) -> dict[str, Any]:
        bound = model.bind_tools(TOOLS, tool_choice="required")
        return {"messages": [bound.invoke(state["messages"], max_tokens=36)]}

    def answer(state: MessagesState) -> dict[str, Any]:
        bound = model.bind_tools(TOOLS, tool_choice="none")
        return {"messages": [bound.invoke(state["messages"], max_tokens=16)]}

    graph = StateGraph(MessagesState).add_sequence([search, ToolNode(TOOLS), answer])
    return graph.add_edge(START, "search").compile()


def main() -> None:
    for line in sys.stdin:
        episode = json.loads(line)
        model = ChatOpenAI(base_url=episode["base_url"], api_key=episode["api_key"])
        messages = assistant(model).invoke({"messages": [episode["row"]["prompt"]]})["messages"]
        order = episode["row"]["order"]
        found = any(message.content == look_up(order) for message in messages)
        told = [status for status in STATUSES if status in messages[-1].content.lower()]
        reward = 0.5 * found + 0.5 * (found and told == [status_of(order)])
        print(json.dumps({"reward": reward, "metrics": {"found": found}}))


if __name__ == "__main__":
    main()
