from typing import Any


class LedgerError(Exception):
    pass


class Refused(LedgerError):
    """The ledger said no. `code` is stable, and the message says what to do next."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.code: str = problem["code"]
        self.problem = problem


class Unreachable(LedgerError):
    """No answer came in time, so a write may or may not have been stored."""


class TaskLost(LedgerError):
    """The task is no longer this worker's to work on."""


class Interrupted(LedgerError):
    """A task that was handed off has no result to wait for: it was declined or canceled, or needs its sender."""

    def __init__(self, task: dict[str, Any]) -> None:
        handoff = task["handoffs"][-1]
        if task["state"] == "OPEN":
            why = f"was {handoff['status']}: {handoff['outcome_reason']}"
        else:
            why = f"is {task['state']}" + (f": {task['pause']['text']}" if task.get("pause") else ".")
        super().__init__(f"`{task['task_id']}` {why}")
        self.task = task
