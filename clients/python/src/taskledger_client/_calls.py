"""One call to the ledger, repeated under one key until it is answered."""

import asyncio
import contextlib
import random
import time
import uuid
from typing import Any

import httpx

from ._errors import LedgerError, Refused, Unreachable

Json = dict[str, Any]

LONGEST_WAIT = 30.0
# The ledger's own, and what a proxy in front of it says while it restarts.
TRY_AGAIN = {502, 503, 504}


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = time.monotonic() + (float("inf") if seconds is None else seconds)

    def left(self, at_most: float = LONGEST_WAIT) -> float:
        return round(max(0.0, min(at_most, self._end - time.monotonic())), 3)


class Calls:
    def __init__(self, url: str, token: str, instance: str, patience: float) -> None:
        headers = {"Authorization": f"Bearer {token.strip()}", "Taskledger-Instance": instance}
        self.http = httpx.AsyncClient(
            base_url=url,
            headers=httpx.Headers(headers, encoding="utf-8"),
            timeout=LONGEST_WAIT + 30,
            # Each task that is worked on or waited for keeps a connection.
            limits=httpx.Limits(max_connections=None),
        )
        self.patience = patience

    async def patiently(self, method: str, path: str, **query: Any) -> Any:
        """For a call that has no effect if it is made twice. It never gives up."""
        while True:
            with contextlib.suppress(Unreachable):
                return await self(method, path, **query)
            await asyncio.sleep(1)

    async def __call__(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        headers = {} if method == "GET" else {"Idempotency-Key": str(uuid.uuid4())}
        given = {name: value for name, value in query.items() if value is not None}
        deadline = None
        pause = 0.1
        while True:
            try:
                response = await self.http.request(method, path, params=given, json=body, headers=headers)
                if response.status_code not in TRY_AGAIN:
                    return content_of(response)
                fault = f"it answers {response.status_code}"
            except (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError) as error:
                fault = repr(error)
            deadline = deadline or Deadline(self.patience)
            if not deadline.left():
                raise Unreachable(f"The ledger at {self.http.base_url} cannot be reached: {fault}")
            await asyncio.sleep(deadline.left(pause * random.uniform(1, 1.5)))
            pause = min(pause * 2, 3)


def content_of(response: httpx.Response) -> Any:
    kind = response.headers.get("content-type", "")
    if kind.startswith("application/problem+json"):
        raise Refused(response.json())
    if not response.is_success:
        raise LedgerError(f"{response.url} answers {response.status_code}, and not as a ledger does.")
    return response.json() if kind.startswith("application/json") else response.text or None
