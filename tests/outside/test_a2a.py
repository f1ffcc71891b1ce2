import asyncio
import uuid

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError
from google.protobuf.json_format import MessageToDict, ParseDict

from conftest import RESULT, packet

State = types.TaskState


def request(part, task_id="", **configuration):
    message = {"messageId": str(uuid.uuid4()), "taskId": task_id, "role": "ROLE_USER", "parts": [part]}
    return ParseDict({"message": message, "configuration": configuration}, types.SendMessageRequest())


async def connect(caller, streaming):
    http = httpx.AsyncClient(headers=caller.headers, trust_env=False, timeout=60)
    return await create_client(caller.url, ClientConfig(httpx_client=http, streaming=streaming))


def meanwhile(work):
    return asyncio.create_task(asyncio.to_thread(work))


async def events_of(stream):
    return [event async for event in stream]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_requester_answers_a_question_and_retests(frontend, backend, streaming):
    def claim_and_ask():
        task_id = backend.call("POST", "/claim?wait=30")["task_id"]
        backend.send(task_id, "ask", question="Which tenant?")
        return task_id

    def submit_once_resumed(task_id, seq):
        backend.call("GET", f"/tasks/{task_id}?after_seq={seq}&wait=30")
        backend.send(task_id, "submit-result", summary="Indexed it", **RESULT)

    def last_status(events):
        return events[-1].status_update.status if events[-1].HasField("status_update") else events[-1].task.status

    async def story():
        client = await connect(frontend, streaming)
        asking = meanwhile(claim_and_ask)
        status = last_status(await events_of(client.send_message(request({"data": packet(priority=1)}))))
        task_id = await asking
        assert (status.state, status.message.parts[0].text) == (State.TASK_STATE_INPUT_REQUIRED, "Which tenant?")

        for reply in [{"text": "4471"}, {"data": {"passed": False, "reason": "Still slow"}}]:
            seq = backend.task(task_id)["seq"]
            submitting = meanwhile(lambda seq=seq: submit_once_resumed(task_id, seq))
            status = last_status(await events_of(client.send_message(request(reply, task_id))))
            await submitting
            assert status.state == State.TASK_STATE_INPUT_REQUIRED

        task = await client.get_task(types.GetTaskRequest(id=task_id))
        assert task.artifacts[0].parts[0].text == "Indexed it"
        assert MessageToDict(task.metadata)["state"] == "READY_FOR_RETEST"
        verdict = {"data": {"passed": True, "tested": "4d7e9b1", "criteria_met": ["C1"]}}
        assert (
            last_status(await events_of(client.send_message(request(verdict, task_id)))).state
            == State.TASK_STATE_COMPLETED
        )
        await client.close()

    asyncio.run(story())


def test_listing_subscribing_and_canceling(frontend, backend):
    async def story():
        client = await connect(frontend, streaming=True)
        for number in range(3):
            frontend.call("POST", "/tasks", packet(task_id=f"t{number}"))
        page = await client.list_tasks(types.ListTasksRequest(page_size=2))
        rest = await client.list_tasks(types.ListTasksRequest(page_size=2, page_token=page.next_page_token))
        assert ([task.id for task in [*page.tasks, *rest.tasks]], page.total_size) == (["t2", "t1", "t0"], 3)

        stream = client.subscribe(types.SubscribeToTaskRequest(id="t0"))
        assert (await anext(stream)).task.status.state == State.TASK_STATE_SUBMITTED
        backend.send("t0", "accept")
        assert (await anext(stream)).status_update.status.state == State.TASK_STATE_WORKING
        assert (await client.cancel_task(types.CancelTaskRequest(id="t0"))).status.state == State.TASK_STATE_CANCELED
        assert [event.status_update.status.state for event in await events_of(stream)] == [State.TASK_STATE_CANCELED]
        with pytest.raises(TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id="t0"))
        with pytest.raises(TaskNotFoundError):
            await client.get_task(types.GetTaskRequest(id="absent"))
        await client.close()

    asyncio.run(story())
