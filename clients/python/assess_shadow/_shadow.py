"""The shadow: it captures both sides of a call, and leaves all judging to `assess`."""

from __future__ import annotations

import asyncio
import atexit
import copy
import inspect
import logging
import os
import random
import signal
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping
from time import perf_counter_ns, time_ns
from types import CoroutineType
from typing import Any, Self, TypeVar

from ._candidates import WATCH_EVERY, Call, Candidates, Timeout, resolved
from ._command import FilePath, file_option
from ._encode import encode, encode_to_compare, join_sides, quote
from ._losses import note_at_once
from ._pipe import Pipe

T = TypeVar("T")
Tags = Mapping[str, str | int | float | bool | None]
Clean = Callable[[Any], object]

# Two of them must fit in a line of 16 MiB.
MAX_VALUE = 5 << 20

logger = logging.getLogger("assess_shadow")
logger.addHandler(logging.NullHandler())

# The host may have seeded `random`, and must draw the same numbers as without us.
_random = random.Random()
_open_shadows: set[Shadow] = set()
_is_forked = False


class Shadow:
    """Logs how new code differs from old code. Nothing that it does or suffers reaches the caller.

    `sample` is the share of calls that are compared, `again` runs the old code twice to find its noise, `clean`
    gets a copy of each value and returns what to compare, `background` puts candidates on threads, and `timeout`
    is for candidates that the caller does not wait for, in seconds. Each can also be given to one call.
    Failures go to `on_failure`, or else to the `assess_shadow` logger.
    """

    def __init__(
        self,
        db: FilePath | None = None,
        config: FilePath | None = None,
        version: str | None = None,
        *,
        sample: float = 1.0,
        again: bool = False,
        clean: Clean | None = None,
        background: bool = False,
        timeout: float = 10.0,
        close_timeout: float = 4.0,
        on_failure: Callable[[str], object] | None = None,
    ) -> None:
        db = db or os.environ.get("ASSESS_DB") or None
        self._log = None if db is None else os.path.abspath(db)
        self._options = ["--quiet", "--acknowledge", *file_option("db", db), *file_option("config", config)]
        self._folder = os.getcwd()
        self._ending = "}\n" if version is None else f',"version":{quote(str(version))}}}\n'
        self._sample = sample
        self._again = again
        self._clean = clean
        self._background = background
        self._timeout = timeout
        self._close_timeout = close_timeout
        self._on_failure = on_failure or logger.warning
        self._begin()
        _open_shadows.add(self)

    def _begin(self) -> None:
        self._records = Pipe(["record", *self._options], self._folder, self._log, self._report)
        self._bindings = Pipe(["reconcile", "-", *self._options], self._folder, self._log, self._report)
        self._candidates = Candidates(self._records.lose)
        self._is_in_use = False

    def observe(
        self,
        binding: str | int,
        surface: str,
        old: Callable[[], T],
        new: Callable[[], object],
        *,
        tags: Tags | None = None,
        inputs: object = None,
        sample: float | None = None,
        again: bool | None = None,
        clean: Clean | None = None,
        background: bool | None = None,
        timeout: float | None = None,
    ) -> T:
        """Returns what `old` returns, or raises what it raises. `new` runs after it, and is only compared."""
        share = self._sample if sample is None else sample
        if share < 1 and _random.random() >= share:
            return old()
        started = perf_counter_ns()
        try:
            value = old()
        except Exception as error:
            line = self._start_line(binding, surface, tags, inputs, None, error, started, clean)
            self._run_the_rest(line, old, new, again, clean, background, timeout)
            raise
        line = self._start_line(binding, surface, tags, inputs, value, None, started, clean)
        self._run_the_rest(line, old, new, again, clean, background, timeout)
        return value

    async def observe_async(
        self,
        binding: str | int,
        surface: str,
        old: Callable[[], Awaitable[T] | T],
        new: Callable[[], object],
        *,
        tags: Tags | None = None,
        inputs: object = None,
        sample: float | None = None,
        again: bool | None = None,
        clean: Clean | None = None,
        background: bool | None = None,
        timeout: float | None = None,
    ) -> T:
        """As `observe`, but awaits `old`. `new` becomes a task of its own, which the caller never waits for."""
        if _random.random() >= (self._sample if sample is None else sample):
            return await resolved(old())
        in_loop = not (self._background if background is None else background)

        async def go_on(value: object, error: Exception | None) -> None:
            line = self._start_line(binding, surface, tags, inputs, value, error, started, clean)
            if line and (self._again if again is None else again):
                try:
                    line += self._side("old_again", await resolved(old()), None, clean)
                except Exception as second_error:
                    line += self._side("old_again", None, second_error, clean)
                except BaseException:
                    self._records.lose(1)
                    raise
            if line:
                self._defer(line, new, clean, timeout, in_loop)

        started = perf_counter_ns()
        try:
            value = await resolved(old())
        except Exception as error:
            await go_on(None, error)
            raise
        await go_on(value, None)
        return value

    def reconcile(self, binding: Mapping[str, object]) -> None:
        """Assesses a binding, and compares that with its `legacy` answers."""
        self._use()
        if not self._bindings.begin():
            return
        try:
            facts = {key: value for key, value in binding.items() if value is not None or not is_stamp(key)}
            if not any(map(is_stamp, facts)):
                facts["observed_at"] = time.time()
            self._bindings.send(encode(facts) + "\n")
        except BaseException as error:
            self._bindings.lose(1)
            if is_for_the_host(error):
                raise
            self._report(f"a binding cannot be sent: {type(error).__name__}")

    @property
    def lost(self) -> int:
        """How many calls this process has dropped so far. Readiness counts them against the log."""
        return self._records.lost + self._bindings.lost

    def close(self) -> None:
        """Stores what is left, and gives up after `close_timeout`. It is also called at exit."""
        self._close(time.monotonic())

    async def aclose(self) -> None:
        """As `close`, but first lets the candidates in this event loop finish."""
        started = time.monotonic()
        while (
            self._candidates.are_running(in_loop=True)
            and time.monotonic() < started + self._close_timeout / 2
        ):
            await asyncio.sleep(WATCH_EVERY)
        await asyncio.to_thread(self._close, started)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _close(self, started: float) -> None:
        _open_shadows.discard(self)
        while (
            self._candidates.are_running(in_loop=False)
            and time.monotonic() < started + self._close_timeout / 2
        ):
            time.sleep(WATCH_EVERY / 10)
        self._candidates.abandon()
        self._records.close(started + self._close_timeout * 0.75)
        self._bindings.close(started + self._close_timeout)

    def _use(self) -> None:
        if self._is_in_use:
            return
        self._is_in_use = True
        multiprocessing = sys.modules.get("multiprocessing")
        is_worker = multiprocessing is not None and multiprocessing.parent_process() is not None
        if is_worker:
            # Its workers skip `atexit`, and clear this registry when they start.
            sys.modules["multiprocessing.util"].Finalize(None, self.close, exitpriority=0)
        self._records.writes_at_once = is_worker or _is_forked
        self._bindings.writes_at_once = is_worker or _is_forked

    def _start_line(
        self,
        binding: str | int,
        surface: str,
        tags: Tags | None,
        inputs: object,
        value: object,
        error: Exception | None,
        started: int,
        clean: Clean | None,
    ) -> str:
        """All but the new side. It is empty if the call is lost."""
        took = perf_counter_ns() - started
        if not self._is_in_use:
            self._use()
        if not self._records.begin():
            return ""
        try:
            line = (
                f'{{"binding":{quote(str(binding))},"surface":{quote(surface)},"at":{time_ns() // 1_000_000},'
                f'"old_ms":{took}e-6{self._side("old", value, error, clean)}'
            )
            if tags:
                line += self._extra("tags", tags)
            return line if inputs is None else line + self._extra("inputs", inputs)
        except BaseException as failure:
            self._records.lose(1)
            if is_for_the_host(failure):
                raise
            return ""

    def _run_the_rest(
        self,
        line: str,
        old: Callable[[], object],
        new: Callable[[], object],
        again: bool | None,
        clean: Clean | None,
        background: bool | None,
        timeout: float | None,
    ) -> None:
        if not line:
            return
        try:
            if self._again if again is None else again:
                line += self._side("old_again", *attempt(old), clean)
            if self._background if background is None else background:
                self._defer(line, new, clean, timeout, in_loop=False)
                return
            started = perf_counter_ns()
            value, error = attempt(new)
            took = perf_counter_ns() - started
            if type(value) is CoroutineType or issubclass(type(value), asyncio.Future):
                in_loop = asyncio._get_running_loop() is not None
                self._defer(line, Started(value), clean, timeout, in_loop)
                return
            line = self._end_line(line, value, error, took, clean)
        except BaseException:
            self._records.lose(1)
            raise
        self._records.send(line)

    def _end_line(
        self, line: str, value: object, error: BaseException | None, took: int, clean: Clean | None
    ) -> str:
        return join_sides(line, f',"new_ms":{took}e-6{self._side("new", value, error, clean)}{self._ending}')

    def _defer(
        self, line: str, new: Callable[[], object], clean: Clean | None, timeout: float | None, in_loop: bool
    ) -> None:
        def finish(value: object, error: BaseException | None, took: int) -> None:
            self._records.send(self._end_line(line, value, error, took, clean))

        try:
            seconds = float(self._timeout if timeout is None else timeout)
            has_started = self._candidates.start(Call(new, finish, len(line), seconds), in_loop)
        except (RuntimeError, TypeError, ValueError):
            has_started = False
        if not has_started:
            self._records.lose(1)

    def _side(self, name: str, value: object, error: BaseException | None, clean: Clean | None) -> str:
        """A value's field, or that of the error in its place. Only the kind of an error is sent."""
        if error is not None:
            return (
                f',"{name}_error":{quote("timeout" if isinstance(error, Timeout) else type(error).__name__)}'
            )
        clean = clean or self._clean
        kind = "clean"
        try:
            if clean:
                value = clean(copy.deepcopy(value))
            kind = "serialize"
            text = str(value) if type(value) is int else encode_to_compare(value)
            if len(text) <= MAX_VALUE:
                return f',"{name}":{text}'
            kind = "too_large"
        except BaseException as failure:
            if is_for_the_host(failure):
                raise
        return f',"{name}_error":"{kind}"'

    def _extra(self, name: str, value: object) -> str:
        """What only explains a comparison must not cost it."""
        try:
            text = encode(value)
        except Exception as error:
            if is_for_the_host(error):
                raise
            return ""
        return f',"{name}":{text}' if len(text) <= MAX_VALUE // 8 else ""

    def _report(self, message: str) -> None:
        try:
            self._on_failure(message)
        except Exception:
            logger.debug("on_failure raised", exc_info=True)


class Started:
    """A candidate that has already made its awaitable. One that never gets its turn is closed without a warning."""

    def __init__(self, awaitable: object) -> None:
        self._awaitable = awaitable

    def __call__(self) -> object:
        return self._awaitable

    def __del__(self) -> None:
        if (
            inspect.iscoroutine(self._awaitable)
            and inspect.getcoroutinestate(self._awaitable) == "CORO_CREATED"
        ):
            self._awaitable.close()


def attempt(function: Callable[[], object]) -> tuple[object, BaseException | None]:
    try:
        return function(), None
    except BaseException as error:
        if is_for_the_host(error):
            raise
        return None, error


def is_stamp(key: object) -> bool:
    return isinstance(key, str) and key.lower().replace("_", "").replace("-", "") == "observedat"


def is_for_the_host(error: BaseException) -> bool:
    """Ctrl-C, or what one of the host's signal handlers raised while our code happened to be running."""
    if isinstance(error, KeyboardInterrupt):
        return True
    signals = (signal.SIGTERM, signal.SIGINT, signal.SIGALRM, signal.SIGHUP, signal.SIGQUIT, signal.SIGABRT)
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signals]
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def _close_all() -> None:
    note_at_once()
    for shadow in list(_open_shadows):
        shadow.close()


def _after_fork() -> None:
    global _is_forked
    _is_forked = True
    _random.seed()
    for shadow in _open_shadows:
        # The lines that were queued are the parent's to send.
        shadow._begin()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_after_fork)
