"""An agent of the OpenAI Agents SDK that settles one ticket. If it is killed, the next one pays no refund twice.

pip install openai-agents
TASKLEDGER_TOKEN=$(taskledger token create l2) python openai_agents_worker.py
"""

import asyncio
from pathlib import Path

from agents import Agent, RunContextWrapper, Runner, function_tool

from taskledger_client import AsyncLedger, AsyncTask


def pay(order: int) -> None:
    """Stands for your payment provider."""
    with Path("refunds.log").open("a") as log:
        log.write(f"{order}\n")


@function_tool
async def refund(run: RunContextWrapper[AsyncTask], order: int) -> str:
    """Refund an order in full."""
    task, key = run.context, f"refund-{order}"
    if earlier := await task.begin(key, f"Refund order {order}"):
        return f"Not repeated. An earlier try ended as: {earlier}."
    pay(order)
    await task.finish(key)
    return "Refunded."


@function_tool
async def resolve(run: RunContextWrapper[AsyncTask], resolution: str) -> str:
    """Hand in what was done for the customer."""
    await run.context.submit([{"type": "resolution", "ref": resolution}])
    return "Submitted. You are done."


async def main() -> None:
    agent = Agent[AsyncTask](name="Support", tools=[refund, resolve])
    # If the task is canceled or taken over, the run is canceled wherever it is.
    async with AsyncLedger() as ledger, ledger.claim() as task:
        await Runner.run(agent, await task.context(), context=task)


if __name__ == "__main__":
    asyncio.run(main())
