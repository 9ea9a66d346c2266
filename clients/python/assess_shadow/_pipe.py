"""Lines on their way to the log. Each is kept until `assess` says that it is stored, or else is counted as lost."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

from ._command import Child
from ._losses import Notes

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


def calls_of(line: str) -> int:
    return line.calls if type(line) is LossLine else 1


def not_yet_lost(lines: Iterable[str]) -> int:
    return sum(type(line) is not LossLine for line in lines)


def size_of(lines: list[str]) -> int:
    return sum(map(len, lines)) + len(lines) * LINE_OVERHEAD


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

        self._stepping = threading.Lock()
        self._child: Child | None = None
        self._sent: deque[str] = deque()
        self._unwritten = memoryview(b"")
        # A later process first says how many calls are stored, and until then is sent nothing.
        self._is_resuming = False
        # How many processes in a row were sent the first lines, and died.
        self._tries = 0
        self._failures = 0
        self._retry_at = 0.0

    def begin(self) -> bool:
        """Counts a call, which must then be sent or lost. False if it is too late for that."""
        with self._counting:
            if self._is_closed:
                self.lost += 1
                self._notes.leave_at_exit(1)
                return False
            self._notes.count()
        if not self._has_started:
            self._start()
        return True

    def send(self, line: str) -> None:
        with self._counting:
            if self._bytes > MAX_BYTES or self._is_closed:
                self.lose(1)
                return
            self._bytes += len(line) + LINE_OVERHEAD
            self._waiting.append(line)
            self._notes.queued += 1
        if self.writes_at_once:
            self._try_step()

    def lose(self, calls: int) -> None:
        with self._counting:
            self.lost += calls
            if self._is_closed:
                return
            self._unreported += calls
            self._notes.queued += calls

    def close(self, deadline: float) -> None:
        """Waits until all is stored, or until `deadline`."""
        with self._counting:
            if self._is_closed:
                return
            self._is_closed = True
        if not self._stepping.acquire(timeout=max(deadline - time.monotonic(), NAP)):
            self._notes.close(deadline)
            return
        try:
            self._finish(deadline)
        finally:
            self._stepping.release()

    def _start(self) -> None:
        with self._counting:
            is_first = not self._has_started and not self._is_closed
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
        is_in_doubt = self._is_resuming and self._sent
        return bool(self._waiting or self._unwritten or self._unreported or is_in_doubt)

    def _step(self) -> None:
        """Does all that can be done without waiting."""
        try:
            # The first one starts before there is a line, as it keeps the note while the host is blocked.
            is_wanted = self._has_more() or not (self._failures or self._is_closed)
            if not self._child and is_wanted and time.monotonic() >= self._retry_at:
                resume = [f"--resume={self._notes.settled}"] if self._is_resuming else []
                self._child = Child([*self._arguments, f"--sender={self._notes.id}", *resume], self._folder)
            if self._child:
                self._read(self._child)
            if self._child and not self._is_resuming:
                self._write(self._child)
        except (OSError, ValueError) as error:
            self._give_up_on_child(f"cannot run assess: {error}")

    def _write(self, child: Child) -> None:
        self._unwritten = child.write(self._unwritten)
        if self._unreported and not self._unwritten:
            line = loss_line(self._unreported)
            # So short a write is made whole or not at all.
            if child.write(memoryview(line.encode())):
                return
            self._sent.append(line)
            with self._counting:
                self._unreported -= line.calls
                self._bytes += size_of([line])
        while not self._unwritten and self._waiting:
            lines = [self._waiting.popleft() for _ in range(min(len(self._waiting), LINES_A_WRITE))]
            self._sent.extend(lines)
            self._unwritten = child.write(memoryview("".join(lines).encode()))
            if len(lines) < LINES_A_WRITE:
                break

    def _read(self, child: Child) -> None:
        for line in child.read_lines():
            if line.isdigit():
                self._acknowledge(int(line))
            else:
                self._report(line.decode(errors="replace"))
        if child.has_ended:
            has_finished = self._is_closed and not self._sent
            self._give_up_on_child(None if has_finished else "assess ended before its input did")

    def _acknowledge(self, total: int) -> None:
        stored = []
        while self._sent and self._notes.settled < total:
            line = self._sent.popleft()
            stored.append(line)
            self._notes.settled += calls_of(line)
        if stored:
            self._failures = 0
            self._tries = 0
        size = size_of(stored)
        with self._counting:
            self._bytes -= size
        if self._is_resuming:
            self._resume()

    def _resume(self) -> None:
        """Queues again the lines that are now known not to be stored, or gives up on them."""
        self._is_resuming = False
        lines = list(self._sent)
        self._sent.clear()
        if self._tries < MAX_TRIES:
            self._waiting.extendleft(reversed(lines))
            return
        self._tries = 0
        with self._counting:
            self.lost += not_yet_lost(lines)
            self._unreported += sum(map(calls_of, lines))
            self._bytes -= size_of(lines)

    def _give_up_on_child(self, why: str | None) -> None:
        child = self._child
        self._child = None
        if child:
            child.kill()
            self._tries += not self._is_resuming
            self._is_resuming = True
        self._unwritten = memoryview(b"")
        self._retry_at = time.monotonic() + min(FIRST_RETRY * 2 ** min(self._failures, 16), LAST_RETRY)
        self._failures += 1
        self._notes.failed_on = self._notes.queued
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
                    self._child.end_input()
                self._child.wait(
                    deadline - time.monotonic(), to_write=self._has_more() and not self._is_resuming
                )
            elif not self._has_more() or self._failures > failures_allowed:
                break
            self._retry_at = 0.0
            self._step()

        self._notes.close(deadline)
        self.lost += not_yet_lost(self._waiting) + self._unwritten.tobytes().count(b"\n")
        self._waiting.clear()
        if self._child:
            self._child.let_go()
