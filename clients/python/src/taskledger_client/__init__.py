"""Claim tasks from a taskledger, and hand work off through it. Every rule stays in the ledger."""

from ._calls import Json
from ._errors import Interrupted, LedgerError, Refused, TaskLost, Unreachable
from ._ledger import AsyncLedger
from ._sync import Handoff, Ledger, Task
from ._tasks import AsyncHandoff, AsyncTask

__all__ = [
    "AsyncHandoff",
    "AsyncLedger",
    "AsyncTask",
    "Handoff",
    "Interrupted",
    "Json",
    "Ledger",
    "LedgerError",
    "Refused",
    "Task",
    "TaskLost",
    "Unreachable",
]
