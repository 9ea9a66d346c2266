"""How many calls were made, kept where it outlives the host. `assess record --help` describes the files."""

from __future__ import annotations

import atexit
import contextlib
import io
import mmap
import os
import struct
import threading
import time
from collections.abc import Callable
from pathlib import Path

from ._command import default_log

RENEW_EVERY = 0.02
# A note that falls silent is taken for that of a dead host.
IDLE_RENEW_EVERY = 1.0
RETRY_EVERY = 1.0
# If the counter goes with the host, the calls of this long stand in for those after the last renewal.
RECENT = 0.1
# In place of the time since when calls wait, if `assess` has failed on them.
LONG_AGO = 1
INODE_AT = 32
# The longest that the first call and closing wait for the note.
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
    """From the first call until closing there is a counter in memory, and a note beside the log that follows it."""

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
        # What `queued` was when `assess` last failed.
        self.failed_on = 0
        # What `queued` was at an earlier renewal, and when. Both stay until that many are settled.
        self._awaited = 0
        self._awaited_since = 0
        # How many calls had been made at two moments that are `RECENT` apart, and when the later one was.
        self._marks = (0, 0)
        self._marked_at = 0.0
        self._counter_path = ""
        # Open only if the counter is on a disk. A store into a mapped page there can raise SIGBUS when the disk is full.
        self._counter_file: io.FileIO | None = None
        self._made = memoryview(bytearray(8)).cast("Q")
        self._path = ""
        self._note = -1
        self._opened: os.stat_result | None = None
        self._noted = (0, 0, 0, 0)
        self._due_at = 0.0
        self._thread: threading.Thread | None = None
        self._closing = threading.Event()
        self._has_left = False
        # Calls that came after closing, by the process that made them.
        self._late: dict[int, int] = {}

    def count(self) -> None:
        """Counts a call. One thread at a time may do so."""
        self._made[0] = made = self._made[0] + 1
        if self._counter_file:
            with contextlib.suppress(OSError, ValueError):
                os.pwrite(self._counter_file.fileno(), self._made, 0)
        if made == 1:
            self._begin()

    def close(self, deadline: float) -> None:
        """Leaves a note only if some calls are not settled."""
        if left := max(self._made[0] - self.settled, 0):
            self._report(f"{left} calls are not known to be in the log")
        self._has_left = left > 0
        if self._thread:
            self._closing.set()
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

    def _begin(self) -> None:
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
        has_note = threading.Event()
        thread = threading.Thread(target=self._keep_up, args=[has_note], name="assess-note", daemon=True)
        with contextlib.suppress(RuntimeError):
            thread.start()
            self._thread = thread
            has_note.wait(FIRST_WAIT)

    def _keep_up(self, has_note: threading.Event) -> None:
        is_written = self._renew()
        has_note.set()
        while not self._closing.wait(RENEW_EVERY if is_written else RETRY_EVERY):
            is_written = self._renew()
        self._end()

    def _renew(self) -> bool:
        since = self._waiting_since()
        made = self._made[0]
        progress = (made, self.settled, since, self._recent(made))
        if progress == self._noted and self.settled >= made and time.monotonic() < self._due_at:
            return True
        try:
            try:
                self._write(progress)
            except OSError:
                # The note is not where it belongs, or the disk is full and only a name can hold the count.
                self._replace(this_process())
                self._let_go()
                self._note = os.open(self._path, os.O_WRONLY)
                self._opened = os.fstat(self._note)
                self._write(progress)
        except OSError:
            return False
        self._noted = progress
        self._due_at = time.monotonic() + IDLE_RENEW_EVERY
        return True

    def _write(self, progress: tuple[int, int, int, int]) -> None:
        """In place, so that whoever is copying the folder finds the file that they listed."""
        opened = os.fstat(self._note)
        if not os.path.samestat(opened, os.stat(self._path)):
            raise FileNotFoundError(self._path)
        *counts, recent = progress
        now = now_in_ms()
        os.pwrite(self._note, struct.pack("<7Q", *counts, now, opened.st_ino, recent, now), 0)

    def _let_go(self) -> None:
        """If the note was moved away, it is a copy from now on."""
        opened, self._opened = self._opened, None
        with contextlib.suppress(OSError):
            # A daemon may have closed every descriptor, and have a file of its own under this one.
            if opened and os.path.samestat(opened, os.fstat(self._note)):
                with io.FileIO(self._note, "w") as note:
                    os.pwrite(note.fileno(), bytes(8), INODE_AT)

    def _waiting_since(self) -> int:
        """Since when some call has been waiting to be stored, or else 0."""
        if self.settled < self.failed_on:
            return LONG_AGO
        if self.settled >= self._awaited:
            self._awaited = self.queued
            self._awaited_since = now_in_ms()
        return self._awaited_since if self.settled < self._awaited else 0

    def _recent(self, made: int) -> int:
        if time.monotonic() >= self._marked_at + RECENT:
            self._marks = (self._marks[1], made)
            self._marked_at = time.monotonic()
        return made - self._marks[0]

    def _end(self) -> None:
        if self._counter_file:
            self._counter_file.close()
        try:
            if self._has_left:
                self._replace(host="")
            else:
                self._remove_all_but("")
        except OSError as error:
            if self._has_left:
                self._report(f"cannot leave a note of that: {error}")
                return
        self._let_go()
        with contextlib.suppress(OSError):
            os.remove(self._counter_path)

    def _replace(self, host: str) -> None:
        name = f"{self._kind}-{self._made[0]}-{self.id}-at{now_in_ms()}-host{host}"
        self._path = f"{self._notes}/{name}"
        create(self._path)
        self._remove_all_but(name)

    def _remove_all_but(self, name: str) -> None:
        """The process that has just ended may have renamed the note."""
        for note in Path(self._notes).glob(f"*-{self.id}-*"):
            if note.name != name:
                note.unlink(missing_ok=True)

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
    # The folder decides who may read it. A reader that could list it but not open it would miss its calls.
    with contextlib.suppress(OSError):
        os.chmod(path, 0o644)


def this_process() -> str:
    """A name that no other process has had, or will."""
    try:
        stat = Path("/proc/self/stat").read_bytes()
        started = int(stat.rpartition(b") ")[2].split()[19])
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()[:8].decode()
        return f"{int(stat.split()[0])}.{started}.{boot}.{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return f"{os.getpid()}.0.0.0"
