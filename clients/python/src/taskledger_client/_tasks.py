"""A task as its holder sees it, and as its sender does."""

import asyncio
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from ._calls import LONGEST_WAIT, Calls, Deadline, Json
from ._errors import Interrupted, LedgerError, Refused, TaskLost

# These leave the version alone, and so take none.
NOTES = {"record", "messages", "usage", "heartbeat", "locks", "actions", "dismiss"}
AT_WORK = {"ACCEPTED", "IN_PROGRESS"}
# After these, the worker is done with the task for now.
LEAVING = {"submit-result", "offer", "release", "cancel", "escalate", "block", "ask", "request"}


class _Shown:
    """Commands act on the version that was last read, so that nobody answers what they have not seen."""

    def __init__(self, calls: Calls, summary: Json) -> None:
        self.id: str = summary["task_id"]
        self.goal: str = summary["goal"]
        self.version: int = summary["version"]
        self.state: str = summary["state"]
        self._calls = calls
        self._path = f"/tasks/{self.id}"

    async def _call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        return await self._calls(method, self._path + path, body, **query)

    def _seen(self, task: Json) -> Json:
        self.version, self.state = task["version"], task["state"]
        return task

    async def show(self) -> Json:
        return self._seen(await self._call("GET", ""))

    async def context(self, max_tokens: int | None = None) -> str:
        """The context pack, as Markdown for a model."""
        await self.show()
        return str(await self._call("GET", "/context", max_tokens=max_tokens))

    async def send(self, command: str, **fields: Any) -> Json:
        """Any `POST /tasks/{id}/{command}`, such as `offer`, `messages` or `locks`."""
        if command in NOTES:
            return dict(await self._call("POST", f"/{command}", fields))
        return self._seen(await self._call("POST", f"/{command}", {"expected_version": self.version} | fields))

    async def record(self, **lists: Any) -> Json:
        return await self.send("record", **lists)

    async def _until_after(self, task: Json, deadline: Deadline) -> Json:
        if not deadline.left():
            raise TimeoutError(f"`{self.id}` is still {task['state']}.")
        return dict(await self._call("GET", "", after_seq=task["seq"], wait=deadline.left()))


class AsyncTask(_Shown):
    """A task that this worker holds."""

    def __init__(self, calls: Calls, summary: Json) -> None:
        super().__init__(calls, summary)
        #: Why it is no longer this worker's, once it is not.
        self.lost: str | None = None
        self._seat = seat_of(summary)
        self._is_left = False
        # What this worker's own command does to the task is not a loss, and can be seen before its reply comes.
        self._sending = asyncio.Lock()

    def check(self) -> None:
        """Raises `TaskLost` if the work should stop."""
        if self.lost:
            raise TaskLost(f"`{self.id}` is no longer this worker's: {self.lost}")

    async def _call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        self.check()
        try:
            return await super()._call(method, path, body, **query)
        except Refused as refusal:
            if refusal.problem.get("task"):
                self._judge(refusal.problem["task"])
                self.check()
            raise

    def _is_at_work(self, task: Json) -> bool:
        return task["state"] in AT_WORK and seat_of(task) == self._seat

    def _judge(self, task: Json) -> None:
        if self._is_left:
            return
        if task["escalated"]:
            self.lost = "it was escalated to a human."
        elif seat_of(task) != self._seat:
            self.lost = f"it is {task['state']}, and " + ("another holds it." if task["holder"] else "has no holder.")

    async def _watch(self, lease_seconds: float) -> None:
        """Renews the lease, and returns once the task is lost."""
        seq = 0
        try:
            while not self.lost:
                # If the ledger is out of reach for this long, another worker may have the task.
                async with asyncio.timeout(max(lease_seconds, 5)):
                    wait = min(lease_seconds / 3, LONGEST_WAIT)
                    await self._calls.patiently("GET", self._path, after_seq=seq, wait=wait)
                    async with self._sending:
                        seq = (await self._renew())["seq"]
        except (TimeoutError, LedgerError) as error:
            self.lost = self.lost or str(error) or "the ledger was out of reach for the whole lease."

    async def _renew(self) -> Json:
        try:
            task: Json = await self._calls.patiently("POST", f"{self._path}/heartbeat")
        except Refused as refusal:
            if "task" not in refusal.problem:
                raise
            task = refusal.problem["task"]
        self._judge(task)
        return task

    async def send(self, command: str, **fields: Any) -> Json:
        async with self._sending:
            reply = await super().send(command, **fields)
            self._is_left = command in LEAVING or (self._is_left and not self._is_at_work(reply))
            return reply

    async def submit(self, artifacts: Sequence[Json], summary: str | None = None, await_ci: bool = False) -> Json:
        return await self.send("submit-result", artifacts=list(artifacts), summary=summary, await_ci=await_ci)

    async def ask(self, question: str, timeout: float | None = None) -> str | None:
        """Pauses the task, and gives the answer."""
        deadline = Deadline(timeout)
        task = await self.send("ask", question=question)
        self._is_left = False
        while task["state"] == "NEEDS_INFO":
            task = await self._until_after(task, deadline)
        self._judge(self._seen(task))
        self.check()
        answer: str | None = task["questions"][-1]["answer"]
        return answer

    async def begin(self, key: str, description: str) -> str | None:
        """Asks before a side effect that must happen once. None means go ahead; else `done`, or `unknown`."""
        reply = await self.send("actions", key=key, description=description)
        return None if reply["proceed"] else str(reply["outcome"])

    async def finish(self, key: str, outcome: str = "done") -> None:
        await self._call("PUT", f"/actions/{quote(key, safe='')}", {"outcome": outcome})


def seat_of(task: Json) -> tuple[str | None, str | None]:
    holder = task["holder"] or {}
    return holder.get("token_id"), holder.get("instance")


class AsyncHandoff(_Shown):
    """A task that this program has offered to another role."""

    def __init__(self, calls: Calls, summary: Json, role: str) -> None:
        super().__init__(calls, summary)
        self._role = role

    async def result(self, timeout: float | None = None) -> Json:
        """Waits for the result. Raises `Interrupted` if the task is canceled, or needs anything else of this role."""
        deadline = Deadline(timeout)
        task = await self.show()
        while task["state"] not in {"READY_FOR_RETEST", "CLOSED"}:
            if task["waiting_on"] is None or (task["waiting_on"] == self._role and not self._is_peers(task)):
                raise Interrupted(task)
            task = self._seen(await self._until_after(task, deadline))
        return dict(task["result"])

    @staticmethod
    def _is_peers(task: Json) -> bool:
        """A task that was offered to this very role waits on it too, for another of its agents."""
        last = task["handoffs"][-1]
        return task["state"] in {"OFFERED", "ACCEPTED", "IN_PROGRESS"} and last["from_role"] == last["to_role"]

    async def answer(self, answer: str) -> Json:
        return await self.send("resume", answer=answer)

    async def retest(self, passed: bool, **fields: Any) -> Json:
        """A pass names what was `tested` and the `criteria_met`. A failure gives a `reason`."""
        return await self.send("retest", passed=passed, **fields)
