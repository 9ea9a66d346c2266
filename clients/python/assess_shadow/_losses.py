"""How many calls were made, kept where it outlives the host. `assess record --help` describes the files."""

from __future__ import annotations

import atexit
import contextlib
import io
import mmap
import os
import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path

from ._command import default_log

# How many calls the note is ahead of the counter. It is renewed when a tenth of them are made, and each second.
AHEAD_WHEN_BUSY = 10_000
AHEAD_WHEN_QUIET = 100
RENEW_EVERY = 1.0
# The longest that a call waits for the thread to have a turn, and that the first call and closing wait for the disk.
TURN_WAIT = 0.02
FIRST_WAIT = 0.1
LAST_WAIT = 0.5
# The counter is in the first of these that can be written. Readers must find it, so TMPDIR has no say.
MEMORY_FOLDER = "/dev/shm"
COUNTER_FOLDERS = (MEMORY_FOLDER, "/tmp")

_is_exiting = False


def note_at_once() -> None:
    """From now on, a handler that is registered with `atexit` would no longer run."""
    global _is_exiting
    _is_exiting = True


class Notes:
    """From the first call until closing there is a counter in memory, and a note beside the log that stays ahead of it."""

    def __init__(self, kind: str, folder: str, log: str | None, report: Callable[[str], None]) -> None:
        self._kind = kind
        self._folder = folder
        self._log = log
        self._found_notes = ""
        self._report = report
        self.id = os.urandom(8).hex()
        # Calls that are ready for `assess`, as a line or as a loss, and those that it has acknowledged.
        self.queued = 0
        self.settled = 0
        # What `queued` was at an earlier renewal, and when. Both stay until that many are settled.
        self._awaited = 0
        self._awaited_since = 0
        self._counter_path = ""
        # Open only if the counter is on a disk. A store into a mapped page there can raise SIGBUS when the disk is full.
        self._counter_file: io.FileIO | None = None
        self._made = memoryview(bytearray(8)).cast("Q")
        self._renew_at = 0
        self._noted = 0
        self._noted_wait = ""
        self._standing: str | None = None
        self._thread: threading.Thread | None = None
        # Each is released when its renewal is under way. `None` is for closing.
        self._requests: queue.SimpleQueue[threading.Lock | None] = queue.SimpleQueue()
        self._is_writing = False
        self._has_left = False
        # Calls that came after closing, by the process that made them.
        self._late: dict[int, int] = {}

    def count(self) -> None:
        """Counts a call. One thread at a time may do so."""
        self._made[0] = made = self._made[0] + 1
        if self._counter_file:
            with contextlib.suppress(OSError, ValueError):
                os.pwrite(self._counter_file.fileno(), self._made, 0)
        if made < self._renew_at:
            return
        self._renew_at = made + (AHEAD_WHEN_QUIET if made == 1 else AHEAD_WHEN_BUSY) // 10
        request = threading.Lock()
        request.acquire()
        if made == 1:
            self._begin(request)
        elif self._thread and (self._requests.empty() or not self._is_writing):
            self._requests.put(request)
            # The thread needs the interpreter's lock, which a busy caller may keep for thousands of calls.
            if self._noted - made < AHEAD_WHEN_BUSY // 2 and not self._is_writing:
                request.acquire(timeout=TURN_WAIT)

    def close(self, deadline: float) -> None:
        """Leaves a note only if some calls are not settled."""
        if left := max(self._made[0] - self.settled, 0):
            self._report(f"{left} calls are not known to be in the log")
        self._has_left = left > 0
        if self._thread:
            self._requests.put(None)
            self._thread.join(max(deadline - time.monotonic(), LAST_WAIT))
        elif self._made[0]:
            self._end()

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
                create(f"{self._notes}/{self._kind}-{calls}-{os.urandom(8).hex()}")
            except OSError as error:
                self._report(f"cannot leave a note of that: {error}")

    def _begin(self, request: threading.Lock) -> None:
        for folder in COUNTER_FOLDERS:
            with contextlib.suppress(OSError):
                path = f"{folder}/assess-{self.id}"
                file = create_counter(self._made, path)
                if folder == MEMORY_FOLDER:
                    with file:
                        self._made = memoryview(mmap.mmap(file.fileno(), 8)).cast("Q")
                else:
                    self._counter_file = file
                self._counter_path = path
                break
        thread = threading.Thread(target=self._keep_up, args=[request], name="assess-note", daemon=True)
        with contextlib.suppress(RuntimeError):
            thread.start()
            self._thread = thread
            request.acquire(timeout=FIRST_WAIT)

    def _keep_up(self, first: threading.Lock) -> None:
        host = this_process()
        made = self._made[0]
        self._renew(made + AHEAD_WHEN_QUIET, host)
        first.release()
        while True:
            try:
                request = self._requests.get(timeout=RENEW_EVERY)
                if not request:
                    break
                request.release()
                is_busy = True
            except queue.Empty:
                is_busy = self._made[0] - made >= AHEAD_WHEN_QUIET // 10
            made = self._made[0]
            ahead = AHEAD_WHEN_BUSY if is_busy else AHEAD_WHEN_QUIET
            self._renew_at = made + ahead // 10
            self._renew(made + ahead, host)
        self._end()

    def _renew(self, calls: int, host: str) -> None:
        wait = self._wait_field()
        if (calls, wait) == (self._noted, self._noted_wait):
            return
        self._is_writing = True
        with contextlib.suppress(OSError):
            self._write(calls, f"{wait}-host{host}")
            self._noted = calls
            self._noted_wait = wait
        self._is_writing = False

    def _wait_field(self) -> str:
        """Since when some call has been waiting to be stored, if one is."""
        if self.settled >= self._awaited:
            self._awaited = self.queued
            self._awaited_since = now_in_ms()
        return f"-waiting{self._awaited_since}" if self.settled < self._awaited else ""

    def _end(self) -> None:
        try:
            if self._has_left:
                self._write(self._made[0], "-host")
            else:
                # The process that has just ended may have renamed it.
                for note in Path(self._notes).glob(f"*-{self.id}-*"):
                    note.unlink(missing_ok=True)
        except OSError as error:
            if self._has_left:
                self._report(f"cannot leave a note of that: {error}")
        with contextlib.suppress(OSError):
            os.remove(self._counter_path)
        if self._counter_file:
            self._counter_file.close()

    def _write(self, calls: int, fields: str) -> None:
        path = f"{self._notes}/{self._kind}-{calls}-{self.id}-at{now_in_ms()}{fields}"
        try:
            os.rename(self._standing or path, path)
        except FileNotFoundError:
            create(path)
        self._standing = path

    @property
    def _notes(self) -> str:
        if not self._found_notes:
            self._found_notes = f"{os.path.realpath(self._log or default_log(self._folder))}.lost"
        return self._found_notes


def now_in_ms() -> int:
    return time.time_ns() // 1_000_000


def create_counter(counter: memoryview, path: str) -> io.FileIO:
    """A new file with this number, which only this user can open."""
    file = io.FileIO(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+")
    try:
        # Where there is no room, this fails. A store into a page that was never written would raise SIGBUS.
        file.write(counter)
    except OSError:
        file.close()
        os.remove(path)
        raise
    return file


def create(path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    open(path, "x").close()


def this_process() -> str:
    """A name that no other process has had, or will."""
    try:
        stat = Path("/proc/self/stat").read_bytes()
        started = int(stat.rpartition(b") ")[2].split()[19])
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()[:8].decode()
        return f"{int(stat.split()[0])}.{started}.{boot}.{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return f"{os.getpid()}.0.0.0"
