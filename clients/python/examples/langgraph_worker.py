"""A LangGraph agent that works one task. If it is killed, the next one goes on from the task's record.

pip install langgraph langchain-openai
TASKLEDGER_TOKEN=$(taskledger token create coder) python langgraph_worker.py
"""

import os

from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from taskledger_client import Ledger, Refused, Task


def work(task: Task) -> None:
    @tool
    def note(fact: str) -> str:
        """Record something that you have found out, for whoever has the task after you."""
        task.record(known_facts=[fact])
        return "Recorded."

    @tool
    def submit(commit: str, test_report: str, summary: str) -> str:
        """Hand in the fix."""
        try:
            task.submit([{"type": "commit", "ref": commit}, {"type": "test_report", "ref": test_report}], summary)
        except Refused as refusal:
            return str(refusal)
        return "Submitted. You are done."

    tools = [note, submit]
    model = ChatOpenAI(model=os.environ.get("MODEL", "gpt-5")).bind_tools(tools)

    def think(state: MessagesState) -> MessagesState:
        task.check()
        return {"messages": [model.invoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("think", think)
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "think")
    graph.add_conditional_edges("think", tools_condition)
    graph.add_edge("tools", "think")
    # The pack has all that earlier workers recorded, so the graph needs no checkpoints of its own.
    graph.compile().invoke(MessagesState(messages=[HumanMessage(task.context())]))


if __name__ == "__main__":
    with Ledger() as ledger, ledger.claim() as claimed:
        work(claimed)
