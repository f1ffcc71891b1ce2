import asyncio
import contextlib
import json

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from conftest import BINARY, RESULT, packet


@contextlib.asynccontextmanager
async def connected(caller, transport, mode):
    async with httpx2.AsyncClient(headers=caller.headers, trust_env=False, timeout=60) as http:
        if transport == "http":
            streams = streamable_http_client(f"{caller.url}/mcp", http_client=http)
        else:
            environment = {"TASKLEDGER_URL": caller.url, "TASKLEDGER_TOKEN": caller.token}
            streams = stdio_client(StdioServerParameters(command=BINARY, args=["mcp"], env=environment))
        async with Client(streams, mode=mode) as client:
            yield client


async def text(client, tool, is_error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert bool(result.is_error) == is_error, result.content
    return result.content[0].text


async def data(client, tool, **arguments):
    return json.loads(await text(client, tool, **arguments))


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("2026-07-28", "2026-07-28")])
def test_a_whole_handoff(frontend, backend, transport, mode, revision):
    async def story():
        async with connected(frontend, transport, mode) as sender, connected(backend, transport, mode) as worker:
            assert worker.protocol_version == revision
            assert len((await worker.list_tools()).tools) == 12
            waiting = asyncio.create_task(data(worker, "inbox", wait=30))
            await data(sender, "create", **packet(task_id="t", known_facts=[{"request_id": "req-1"}]))
            assert [task["task_id"] for task in (await waiting)["items"]] == ["t"]
            assert "request_id: req-1" in await text(worker, "context", task_id="t")
            assert "version_conflict" in await text(worker, "accept", is_error=True, task_id="t", expected_version=1)
            await data(worker, "accept", task_id="t", expected_version=2)
            await data(worker, "command", operation="ask", task_id="t", expected_version=3, question="Which tenant?")
            await data(sender, "command", operation="resume", task_id="t", expected_version=4, answer="4471")
            await data(worker, "record", task_id="t", decisions=[{"statement": "Index it", "why": "It scans"}])
            await data(worker, "submit_result", task_id="t", expected_version=5, **RESULT)
            await data(sender, "retest", task_id="t", expected_version=7, passed=False, reason="Still slow")
            await data(worker, "submit_result", task_id="t", expected_version=8, **RESULT)
            verdict = {"passed": True, "tested": "4d7e9b1", "criteria_met": ["C1"]}
            assert (await data(sender, "retest", task_id="t", expected_version=9, **verdict))["state"] == "CLOSED"

    asyncio.run(story())
