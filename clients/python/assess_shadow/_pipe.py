"""Lines on their way to the log. Each is kept until `assess` says that it is stored, or else is counted as lost."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable

from ._command import Child
from ._losses import Notes, private_number, shared_number

MAX_BYTES = 32 << 20
# What Python needs to hold a line, besides its text.
LINE_OVERHEAD = 64
LINES_A_WRITE = 512
NAP = 0.02
FIRST_RETRY = 0.1
LAST_RETRY = 5.0
# Lines that this many processes in a row died on may be what kills them.
MAX_TRIES = 3


class LossLine(str):
    """A line that stands for calls which were dropped."""

    calls: int


def loss_line(calls: int) -> LossLine:
    line = LossLine(f'{{"lost":{calls}}}\n')
    line.calls = calls
    return line


def calls_in(lines: deque[str]) -> int:
    return sum(line.calls if isinstance(line, LossLine) else 1 for line in lines)


class Pipe:
    """`send` only queues. A thread starts `assess`, writes to it, and starts it again if it dies."""

    def __init__(
        self, arguments: list[str], folder: str, log: str | None, report: Callable[[str], None]
    ) -> None:
        self._arguments = arguments
        self._folder = folder
        self._notes = Notes(arguments[0], folder, log, report)
        self._report = report
        self.lost = 0
        self._is_closed = False
        self._has_started = False
        # A worker process often ends without running any Python, so there the caller hands its own line over.
        self.writes_at_once = False

        self._counting = threading.RLock()
        self._waiting: deque[str] = deque()
        self._bytes = 0
        self._unreported = 0
        # How many records the child is due in all. If we are killed, it counts those that it did not get as lost.
        self._due = private_number()

        self._stepping = threading.Lock()
        self._child: Child | None = None
        self._sent: deque[str] = deque()
        self._unwritten = memoryview(b"")
        self._acknowledged = 0
        self._failures = 0
        self._retry_at = 0.0

    def send(self, line: str) -> None:
        with self._counting:
            if self._bytes > MAX_BYTES or self._is_closed:
                self.lose(1)
                return
            self._bytes += len(line) + LINE_OVERHEAD
            self._waiting.append(line)
            self._due[0] += 1
        if self.writes_at_once or not self._has_started:
            self._push()

    def lose(self, calls: int) -> None:
        with self._counting:
            self.lost += calls
            if self._is_closed:
                self._notes.leave_at_exit(calls)
                return
            self._unreported += calls
            self._due[0] += calls
        if calls and not self._has_started:
            self._push()

    def close(self, deadline: float) -> None:
        """Waits until all is stored, or until `deadline`."""
        with self._counting:
            if self._is_closed:
                return
            self._is_closed = True
        if not self._stepping.acquire(timeout=max(deadline - time.monotonic(), NAP)):
            self._due[0] = 0
            self._notes.leave(self._unreported + len(self._waiting) + len(self._sent))
            return
        try:
            self._finish(deadline)
        finally:
            self._stepping.release()

    def _push(self) -> None:
        with self._counting:
            is_first = not self._has_started
            self._has_started = True
        if self.writes_at_once:
            self._try_step()
        if is_first:
            # If no thread can be had, closing still sends what is queued.
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._run, name="assess-shadow", daemon=True).start()

    def _run(self) -> None:
        while not self._is_closed:
            self._try_step()
            if child := self._child:
                child.wait(NAP, to_write=bool(self._unwritten))
            else:
                time.sleep(NAP)

    def _try_step(self) -> None:
        if self._stepping.acquire(timeout=NAP):
            try:
                if not self._is_closed:
                    self._step()
            finally:
                self._stepping.release()

    def _has_more(self) -> bool:
        return bool(self._waiting or self._unwritten or self._unreported)

    def _step(self) -> None:
        """Does all that can be done without waiting."""
        try:
            if not self._child and self._has_more() and time.monotonic() >= self._retry_at:
                self._start_child()
            if self._child:
                self._read(self._child)
            if self._child:
                self._write(self._child)
        except (OSError, ValueError) as error:
            self._give_up_on_child(f"cannot run assess: {error}")

    def _start_child(self) -> None:
        due, descriptor = shared_number()
        with self._counting:
            due[0] = len(self._waiting) + self._unreported
            self._due = due
        if descriptor is None:
            self._child = Child(self._arguments, self._folder)
            return
        try:
            self._child = Child([*self._arguments, f"--expect={descriptor}"], self._folder, (descriptor,))
        finally:
            os.close(descriptor)

    def _write(self, child: Child) -> None:
        self._unwritten = child.write(self._unwritten)
        while not self._unwritten and self._has_more():
            with self._counting:
                if self._unreported:
                    line = loss_line(self._unreported)
                    self._due[0] -= self._unreported - 1
                    self._unreported = 0
                    self._bytes += len(line) + LINE_OVERHEAD
                    self._waiting.appendleft(line)
            lines = [self._waiting.popleft() for _ in range(min(len(self._waiting), LINES_A_WRITE))]
            self._sent.extend(lines)
            self._unwritten = child.write(memoryview("".join(lines).encode()))
            if len(lines) < LINES_A_WRITE:
                break

    def _read(self, child: Child) -> None:
        for line in child.read_lines():
            if line.isdigit():
                self._release(min(int(line) - self._acknowledged, len(self._sent)))
                self._acknowledged = int(line)
                self._failures = 0
            else:
                self._report(line.decode(errors="replace"))
        if child.has_ended:
            has_finished = self._is_closed and not self._sent
            self._give_up_on_child(None if has_finished else "assess ended before its input did")

    def _release(self, lines: int) -> None:
        size = sum([len(self._sent.popleft()) for _ in range(lines)]) + lines * LINE_OVERHEAD
        with self._counting:
            self._bytes -= size

    def _give_up_on_child(self, why: str | None) -> None:
        with self._counting:
            # A program that only wraps `assess` may be all that dies, and its lines are sent again.
            self._due[0] = 0
            self._due = private_number()
        if self._child:
            self._child.kill()
        self._child = None
        self._unwritten = memoryview(b"")
        self._acknowledged = 0
        self._retry_at = time.monotonic() + min(FIRST_RETRY * 2 ** min(self._failures, 16), LAST_RETRY)
        self._failures += 1
        if self._failures >= MAX_TRIES:
            with self._counting:
                self.lost += sum(not isinstance(line, LossLine) for line in self._sent)
                self._unreported += calls_in(self._sent)
            self._release(len(self._sent))
        self._waiting.extendleft(reversed(self._sent))
        self._sent.clear()
        if why:
            self._report(why)

    def _finish(self, deadline: float) -> None:
        # Whatever failed before may work by now, so it gets one more start.
        self._retry_at = 0.0
        failures_allowed = self._failures + bool(self._child)
        self._step()
        while time.monotonic() < deadline:
            if self._child:
                if not self._has_more():
                    self._due[0] = 0
                    self._child.end_input()
                self._child.wait(deadline - time.monotonic(), to_write=self._has_more())
            elif not self._has_more() or self._failures > failures_allowed:
                break
            self._retry_at = 0.0
            self._step()

        self._due[0] = 0
        # A line that was only begun is the process's to count. If it finishes after all, it removes its note.
        unwritten = self._unwritten.tobytes()
        is_mid_line = bool(unwritten) and not self._starts_a_line()
        for _ in range(unwritten.count(b"\n") - is_mid_line):
            self._waiting.append(self._sent.pop())
        self._notes.leave(self._unreported + calls_in(self._waiting))
        self.lost += sum(not isinstance(line, LossLine) for line in self._waiting)
        self._waiting.clear()
        if self._child:
            self._notes.leave(calls_in(self._sent), unless_stored_by=self._child.pid)
            self._child.let_go()

    def _starts_a_line(self) -> bool:
        written = memoryview(self._unwritten.obj)[: -len(self._unwritten)]
        return not written or written[-1] == ord("\n")
