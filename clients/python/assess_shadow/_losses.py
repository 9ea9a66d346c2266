"""Notes beside the log: empty files whose names say how many calls are not known to be in it."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from ._command import default_log

UPDATE_EVERY = 0.02
# Where `assess` cannot look the host up, it takes one whose note is a minute old for dead.
RENEW_EVERY = 10.0
# The longest that the first call, and closing, wait for the disk.
FIRST_WAIT = 0.02
LAST_WAIT = 0.5

_is_exiting = False


def note_at_once() -> None:
    """From now on, a handler that is registered with `atexit` would no longer run."""
    global _is_exiting
    _is_exiting = True


class Owed(NamedTuple):
    """The calls that are not acknowledged."""

    calls: int
    # The process that may yet store them, and how many records it must settle in all for none to be lost.
    pid: int | None = None
    due: int = 0
    # How many to count even if it does, for the calls that were made after this was written.
    least: int = 0


class Notes:
    """One note stands from the first call until closing, and counts as a loss only if the host dies before then."""

    def __init__(self, kind: str, folder: str, log: str | None, report: Callable[[str], None]) -> None:
        self._kind = kind
        self._folder = folder
        self._log = log
        self._report = report
        self._id = os.urandom(8).hex()
        self._standing: str | None = None
        self._thread: threading.Thread | None = None
        self._has_tried = threading.Event()
        self._is_closed = threading.Event()
        self._left = Owed(0)
        self._children = 0
        # Calls that came after closing, by the process that made them.
        self._late: dict[int, int] = {}

    def option_for_next_child(self) -> str:
        """By this a process knows the note that is about it, as process ids are used again."""
        self._children += 1
        return f"--note={self._id}x{self._children}"

    def stand(self, owed: Callable[[], Owed]) -> None:
        thread = threading.Thread(target=self._keep_up, args=[owed], name="assess-note", daemon=True)
        with contextlib.suppress(RuntimeError):
            thread.start()
            self._thread = thread
            self._has_tried.wait(FIRST_WAIT)

    def close(self, left: Owed, deadline: float) -> None:
        """Replaces the standing note with one of what is left, if anything is."""
        if left.calls:
            self._report(f"{left.calls} calls are not known to be in the log")
        self._left = left
        self._is_closed.set()
        if self._thread:
            self._thread.join(max(deadline - time.monotonic(), LAST_WAIT))
        elif left.calls:
            self._settle()

    def leave_at_exit(self, calls: int) -> None:
        if _is_exiting:
            self._leave(calls)
            return
        if os.getpid() not in self._late:
            atexit.register(self._leave_late_calls)
        self._late[os.getpid()] = self._late.get(os.getpid(), 0) + calls

    def _leave_late_calls(self) -> None:
        note_at_once()
        self._leave(self._late.pop(os.getpid(), 0))

    def _leave(self, calls: int) -> None:
        if calls:
            self._report(f"{calls} calls are not known to be in the log")
            try:
                create(f"{self._notes()}/{self._kind}-{calls}-{os.urandom(8).hex()}")
            except OSError as error:
                self._report(f"cannot leave a note of that: {error}")

    def _keep_up(self, owed: Callable[[], Owed]) -> None:
        written = None
        while True:
            latest = (owed(), self._children, time.time() // RENEW_EVERY)
            if latest != written:
                written = latest
                with contextlib.suppress(OSError):
                    self._write(written[0]._replace(calls=max(written[0].calls, 1)), f"-host{os.getpid()}")
                self._has_tried.set()
            if self._is_closed.wait(UPDATE_EVERY):
                break
        self._settle()

    def _settle(self) -> None:
        try:
            if self._left.calls:
                self._write(self._left, "")
            # The process that has just ended may have renamed it.
            notes = self._notes()
            for name in os.listdir(notes):
                if self._id in name and "-host" in name:
                    os.remove(f"{notes}/{name}")
        except OSError as error:
            if self._left.calls:
                self._report(f"cannot leave a note of that: {error}")

    def _write(self, owed: Owed, host: str) -> None:
        name = f"{self._kind}-{owed.calls}-{self._id}x{self._children}-at{time.time_ns() // 1_000_000}"
        name += f"-in{pid_namespace()}{host}"
        if owed.pid:
            name += f"-pid{owed.pid}-due{owed.due}-least{owed.least}"
        path = f"{self._notes()}/{name}"
        try:
            os.rename(self._standing or path, path)
        except FileNotFoundError:
            create(path)
        self._standing = path

    def _notes(self) -> str:
        return f"{os.path.realpath(self._log or default_log(self._folder))}.lost"


def create(path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    open(path, "x").close()


def pid_namespace() -> int:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0
