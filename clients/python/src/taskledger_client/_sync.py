"""The same for programs without asyncio. The async forms run on a thread of their own, which also keeps the leases."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

from ._calls import Json
from ._ledger import AsyncLedger
from ._tasks import AsyncHandoff, AsyncTask

T = TypeVar("T")
Inner = TypeVar("Inner", AsyncTask, AsyncHandoff)


class _Loop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="taskledger", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            # After Ctrl-C, a claim must not go on to take a task.
            future.cancel()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class _Shown(Generic[Inner]):
    def __init__(self, inner: Inner, loop: _Loop) -> None:
        self.id: str = inner.id
        self.goal: str = inner.goal
        self._inner: Inner = inner
        self._run = loop.run

    def show(self) -> Json:
        return self._run(self._inner.show())

    def context(self, max_tokens: int | None = None) -> str:
        """The context pack, as Markdown for a model."""
        return self._run(self._inner.context(max_tokens))

    def send(self, command: str, **fields: Any) -> Json:
        """Any `POST /tasks/{id}/{command}`, such as `offer`, `messages` or `locks`."""
        return self._run(self._inner.send(command, **fields))

    def record(self, **lists: Any) -> Json:
        return self._run(self._inner.record(**lists))


class Task(_Shown[AsyncTask]):
    """A task that this worker holds. Once it is lost, every call raises `TaskLost`."""

    @property
    def lost(self) -> str | None:
        return self._inner.lost

    def check(self) -> None:
        """Raises `TaskLost` if the work should stop."""
        self._inner.check()

    def submit(self, artifacts: Sequence[Json], summary: str | None = None, await_ci: bool = False) -> Json:
        return self._run(self._inner.submit(artifacts, summary, await_ci))

    def ask(self, question: str, timeout: float | None = None) -> str | None:
        """Pauses the task, and gives the answer."""
        return self._run(self._inner.ask(question, timeout))

    def begin(self, key: str, description: str) -> str | None:
        """Asks before a side effect that must happen once. None means go ahead; else `done`, or `unknown`."""
        return self._run(self._inner.begin(key, description))

    def finish(self, key: str, outcome: str = "done") -> None:
        self._run(self._inner.finish(key, outcome))


class Handoff(_Shown[AsyncHandoff]):
    """A task that this program has offered to another role."""

    def result(self, timeout: float | None = None) -> Json:
        """Waits for the result. Raises `Interrupted` if the task is canceled, or needs anything else of this role."""
        return self._run(self._inner.result(timeout))

    def answer(self, answer: str) -> Json:
        return self._run(self._inner.answer(answer))

    def retest(self, passed: bool, **fields: Any) -> Json:
        """A pass names what was `tested` and the `criteria_met`. A failure gives a `reason`."""
        return self._run(self._inner.retest(passed, **fields))


class Ledger:
    """See `AsyncLedger`. It may be shared between threads."""

    def __init__(
        self, url: str | None = None, token: str | None = None, instance: str | None = None, patience: float = 60
    ) -> None:
        self._inner = AsyncLedger(url, token, instance, patience)
        self._loop = _Loop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._inner._calls.http.is_closed:
            self._loop.run(self._inner.close())
            self._loop.close()

    def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        """Any operation of the API, with a key and retries."""
        return self._loop.run(self._inner.call(method, path, body, **query))

    def handoff(self, goal: str, to_role: str, task_id: str | None = None, **packet: Any) -> Handoff:
        """Creates a task and offers it. With a `task_id`, a program that is run again gets the same handoff."""
        return Handoff(self._loop.run(self._inner.handoff(goal, to_role, task_id, **packet)), self._loop)

    @contextlib.contextmanager
    def claim(self, timeout: float | None = None, on_lost: Callable[[], None] = lambda: None) -> Iterator[Task]:
        """Waits for a task, and keeps its lease while the block runs.

        If the task is lost, `on_lost` is called from another thread, and must not use the ledger. `TaskLost` is raised
        by the task's next call, or as the block ends. If the block ends without having handed the task in or on, the
        task is released for another worker.
        """
        holding = self._inner._holding(timeout, on_lost)
        task = Task(self._loop.run(holding.__aenter__()), self._loop)
        try:
            yield task
        except BaseException as error:
            self._loop.run(holding.__aexit__(type(error), error, error.__traceback__))
            raise
        self._loop.run(holding.__aexit__(None, None, None))
        task.check()
