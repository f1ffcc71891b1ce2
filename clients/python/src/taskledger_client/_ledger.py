import asyncio
import contextlib
import os
import uuid
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

from ._calls import Calls, Deadline, Json
from ._errors import LedgerError, Refused
from ._tasks import AT_WORK, AsyncHandoff, AsyncTask

# A task that comes back to this worker, as after a failed retest, is noticed within this long.
LOOK_EVERY = 5.0
RELEASE_TIME = 3.0


class AsyncLedger:
    """`url`, `token` and `instance` default to TASKLEDGER_URL, TASKLEDGER_TOKEN and TASKLEDGER_INSTANCE.

    A worker that restarts under the same `instance` takes up its tasks at once. With none, it is a new worker, and the
    old one's tasks can be claimed when their lease ends. `patience` is how long a call is retried, in seconds.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, instance: str | None = None, patience: float = 60
    ) -> None:
        url = url or os.environ.get("TASKLEDGER_URL") or "http://127.0.0.1:7420"
        token = token or os.environ.get("TASKLEDGER_TOKEN")
        if not token:
            raise LedgerError("Set TASKLEDGER_TOKEN. An admin makes a token with `taskledger token create ROLE`.")
        if not url.startswith(("http://", "https://")):
            raise LedgerError(f"The ledger's URL must start with http:// or https://, and `{url}` does not.")
        instance = instance or os.environ.get("TASKLEDGER_INSTANCE") or f"python-{uuid.uuid4().hex[:12]}"
        self._calls = Calls(url, token, instance, patience)
        self._in_hand: set[str] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._calls.http.aclose()

    async def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        """Any operation of the API, with a key and retries."""
        return await self._calls(method, path, body, **query)

    async def handoff(self, goal: str, to_role: str, task_id: str | None = None, **packet: Any) -> AsyncHandoff:
        """Creates a task and offers it. With a `task_id`, a program that is run again gets the same handoff."""
        try:
            task = await self.call("POST", "/tasks", {"goal": goal, "to_role": to_role, "task_id": task_id} | packet)
            return AsyncHandoff(self._calls, task, task["owner"])
        except Refused as refusal:
            if refusal.code != "task_exists":
                raise
            with contextlib.suppress(Refused):
                task = await self.call("GET", f"/tasks/{task_id}")
                role = (await self.call("GET", "/session"))["role"]
                receivers = [handoff["to_role"] for handoff in task["handoffs"]]
                if (task["goal"], task["creator"], receivers[:1]) == (goal, role, [to_role]):
                    return AsyncHandoff(self._calls, task, task["creator"])
            raise

    @contextlib.asynccontextmanager
    async def claim(self, timeout: float | None = None) -> AsyncIterator[AsyncTask]:
        """Waits for a task, and keeps its lease while the block runs.

        If the task is lost, the block is canceled and `TaskLost` is raised. If the block ends without having handed
        the task in or on, the task is released for another worker.
        """
        loss = asyncio.timeout(None)
        try:
            async with self._holding(timeout, lambda: loss.reschedule(0)) as task, loss:
                yield task
        except TimeoutError:
            if loss.expired():
                task.check()
            raise

    @contextlib.asynccontextmanager
    async def _holding(self, timeout: float | None, on_loss: Callable[[], None]) -> AsyncIterator[AsyncTask]:
        task, lease_seconds = await self._take(Deadline(timeout))

        async def watch() -> None:
            await task._watch(lease_seconds)
            on_loss()

        ending = "The worker stopped without a result."
        watching = None
        try:
            if task.state == "ACCEPTED":
                await task.send("start")
            watching = asyncio.create_task(watch())
            yield task
        except BaseException as error:
            # Only its type, since others read this and an error's text can hold anything.
            ending = f"The worker stopped with {type(error).__name__}."
            raise
        finally:
            if watching:
                watching.cancel()
            if not (task.lost or task._is_left):
                # If this fails, the lease frees it.
                with contextlib.suppress(LedgerError, TimeoutError):
                    async with asyncio.timeout(RELEASE_TIME):
                        await task.show()
                        await task.send("release", reason=ending)
            self._in_hand.discard(task.id)

    async def _take(self, deadline: Deadline) -> tuple[AsyncTask, int]:
        while True:
            session = await self.call("GET", "/session")
            own = (task for task in session["held"] if task["state"] in AT_WORK)
            found = next((task for task in own if task["task_id"] not in self._in_hand), None)
            found = found or await self.call("POST", "/claim", wait=deadline.left(LOOK_EVERY))
            if found and found["task_id"] not in self._in_hand:
                task = AsyncTask(self._calls, found)
                self._in_hand.add(task.id)
                try:
                    # Another of this program's claims may have had it, and finished, since it was found.
                    if (await task.show())["state"] in {*AT_WORK, found["state"]}:
                        return task, session["lease_seconds"]
                except BaseException:
                    self._in_hand.discard(task.id)
                    raise
                self._in_hand.discard(task.id)
            if not deadline.left():
                raise TimeoutError("There is no task to claim.")
