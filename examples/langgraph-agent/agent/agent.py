"""A support agent for a small bookshop: one node sorts a message, and another acts on it with tools."""

import sqlite3
from contextlib import closing

from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

TRIAGE = SystemMessage("Is the customer writing about an order at a bookshop? Answer only yes or no.")
POLICY = SystemMessage(
    "You work at a bookshop. Look an order up before you change it. "
    "An order that has been shipped can be neither cancelled nor sent elsewhere."
)


def query(sql: str, *values: object) -> list[dict[str, object]]:
    with closing(sqlite3.connect("shop.db")) as db, db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, values)]


@tool
def find_order(order_id: int) -> str:
    """Look up an order."""
    return str(query("SELECT * FROM orders WHERE id = ?", order_id) or "There is no such order.")


@tool
def cancel_order(order_id: int) -> str:
    """Cancel an order."""
    query("UPDATE orders SET status = 'cancelled' WHERE id = ?", order_id)
    return "Cancelled."


@tool
def change_address(order_id: int, address: str) -> str:
    """Send an order to another address."""
    query("UPDATE orders SET address = ? WHERE id = ?", address, order_id)
    return "Changed."


TOOLS = [find_order, cancel_order, change_address]
sorter = ChatOpenAI(model="gpt-4o-mini")
clerk = ChatOpenAI(model="gpt-4o").bind_tools(TOOLS)


def triage(state: MessagesState) -> dict[str, object]:
    if "yes" in sorter.invoke([TRIAGE, *state["messages"]]).text.lower():
        return {}
    return {"messages": [("assistant", "Sorry, I can only help with orders.")]}


def act(state: MessagesState) -> dict[str, object]:
    return {"messages": [clerk.invoke([POLICY, *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node(triage).add_node(act).add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "triage").add_edge("tools", "act")
builder.add_conditional_edges("triage", lambda state: END if state["messages"][-1].type == "ai" else "act")
builder.add_conditional_edges("act", tools_condition)
graph = builder.compile()


def respond(messages: list[dict[str, str]]) -> str:
    return graph.invoke({"messages": messages})["messages"][-1].text
