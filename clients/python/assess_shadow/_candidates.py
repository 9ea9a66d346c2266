"""Candidates that the caller does not wait for: those on threads, and those in an event loop."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import queue
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar, cast

T = TypeVar("T")

MAX_PENDING = 10_000
MAX_PENDING_BYTES = 32 << 20
THREADS = 4
# A thread cannot be killed. Past this many that hang, none is replaced until one returns.
MAX_HUNG = 32
WATCH_EVERY = 0.02


@dataclass(eq=False)
class Call:
    """A line that waits for its new side. `finish` takes the value or the error, and the nanoseconds taken."""

    candidate: Callable[[], object]
    finish: Callable[[object, BaseException | None, int], None]
    size: int
    timeout: float
    started: int | None = None
    task: asyncio.Future[None] | None = None
    context: contextvars.Context = field(default_factory=contextvars.copy_context)


class Timeout(Exception):
    """The candidate ran out of time."""


class Candidates:
    """Each call ends once: with its result, with a timeout, or as lost."""

    def __init__(self, lose: Callable[[int], None]) -> None:
        self._lose = lose
        self._lock = threading.RLock()
        self._pending: set[Call] = set()
        self._bytes = 0
        self._finishing = 0
        self._queue: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        # What each thread is running.
        self._threads: dict[threading.Thread, Call | None] = {}
        self._is_watching = False

    def start(self, call: Call, in_loop: bool) -> bool:
        """False if too many are under way."""
        with self._lock:
            if len(self._pending) >= MAX_PENDING or self._bytes > MAX_PENDING_BYTES:
                return False
            if not self._is_watching:
                threading.Thread(target=self._watch, name="assess-timeouts", daemon=True).start()
                self._is_watching = True
            self._pending.add(call)
            self._bytes += call.size
            if in_loop:
                call.started = time.perf_counter_ns()
                call.task = asyncio.ensure_future(self._await(call))
                call.task.add_done_callback(lambda _: self._drop(call))
            else:
                self._queue.put(call)
        return True

    def are_running(self, in_loop: bool) -> bool:
        with self._lock:
            return bool(self._finishing) or any(in_loop or not call.task for call in self._pending)

    def abandon(self) -> None:
        with self._lock:
            for call in list(self._pending):
                self._drop(call)

    def _take(self, call: Call) -> bool:
        with self._lock:
            if call not in self._pending:
                return False
            self._pending.remove(call)
            self._bytes -= call.size
            return True

    def _drop(self, call: Call) -> None:
        if self._take(call):
            self._lose(1)

    def _end(self, call: Call, value: object, error: BaseException | None) -> None:
        with self._lock:
            if not self._take(call):
                return
            self._finishing += 1
        try:
            call.finish(value, error, time.perf_counter_ns() - (call.started or 0))
        finally:
            with self._lock:
                self._finishing -= 1

    async def _await(self, call: Call) -> None:
        try:
            self._end(call, await resolved(call.candidate()), None)
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            self._end(call, None, error)

    def _work(self) -> None:
        me = threading.current_thread()
        while call := self._queue.get():
            if call not in self._pending:
                continue
            self._threads[me] = call
            call.started = time.perf_counter_ns()
            try:
                value = call.context.run(call.candidate)
                self._end(call, asyncio.run(resolved(value)) if inspect.isawaitable(value) else value, None)
            except BaseException as error:
                self._end(call, None, error)
            self._threads[me] = None
        with self._lock:
            del self._threads[me]

    def _watch(self) -> None:
        while True:
            with self._lock:
                if not self._pending:
                    self._is_watching = False
                    for _ in range(sum(call is None for call in self._threads.values())):
                        self._queue.put(None)
                    return
                self._add_threads()
                now = time.perf_counter_ns()
                late = [
                    call for call in self._pending if call.started and now - call.started > call.timeout * 1e9
                ]
            for call in late:
                self._end(call, None, Timeout())
                if call.task and not call.task.get_loop().is_closed():
                    call.task.get_loop().call_soon_threadsafe(call.task.cancel)
            time.sleep(WATCH_EVERY)

    def _add_threads(self) -> None:
        working = sum(call is None or call in self._pending for call in self._threads.values())
        room = min(THREADS - working, THREADS + MAX_HUNG - len(self._threads))
        for _ in range(min(room, self._queue.qsize())):
            thread = threading.Thread(target=self._work, name="assess-candidate", daemon=True)
            self._threads[thread] = None
            try:
                thread.start()
            except RuntimeError:
                del self._threads[thread]


async def resolved(value: Awaitable[T] | T) -> T:
    return cast(T, await value if inspect.isawaitable(value) else value)
