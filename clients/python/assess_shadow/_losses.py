"""The ways to have a call counted as lost when it cannot be written to `assess`."""

from __future__ import annotations

import atexit
import contextlib
import functools
import mmap
import os
import subprocess
from collections.abc import Callable

_is_exiting = False


def note_at_once() -> None:
    """From now on, a handler that is registered with `atexit` would no longer run."""
    global _is_exiting
    _is_exiting = True


class Notes:
    """Empty files beside the log, whose names count as losses."""

    def __init__(self, kind: str, folder: str, log: str | None, report: Callable[[str], None]) -> None:
        self._kind = kind
        self._folder = folder
        self._log = log
        self._report = report
        # Calls that came after closing, by the process that made them.
        self._late: dict[int, int] = {}

    def leave(self, calls: int, unless_stored_by: int | None = None) -> None:
        if not calls:
            return
        self._report(f"{calls} calls are not known to be in the log")
        name = f"{self._kind}-{calls}-{os.urandom(8).hex()}"
        if unless_stored_by:
            name += f"-pid{unless_stored_by}"
        try:
            notes = f"{os.path.realpath(self._log or default_log(self._folder))}.lost"
            os.makedirs(notes, exist_ok=True)
            open(f"{notes}/{name}", "x").close()
        except OSError as error:
            self._report(f"cannot leave a note of that: {error}")

    def leave_at_exit(self, calls: int) -> None:
        if _is_exiting:
            self.leave(calls)
            return
        if os.getpid() not in self._late:
            atexit.register(self._leave_late_calls)
        self._late[os.getpid()] = self._late.get(os.getpid(), 0) + calls

    def _leave_late_calls(self) -> None:
        note_at_once()
        self.leave(self._late.pop(os.getpid(), 0))


@functools.cache
def default_log(folder: str) -> str:
    """Where `assess` keeps it. It cannot be asked, as it may be what is missing."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        found = subprocess.check_output(
            ["git", "rev-parse", "--git-common-dir"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=1,
        )
        return os.path.join(folder, os.fsdecode(found.removesuffix(b"\n")), "assess", "assess.db")
    return os.path.join(folder, "assess.db")


def private_number() -> memoryview:
    return memoryview(bytearray(8)).cast("q")


def shared_number() -> tuple[memoryview, int | None]:
    """A number in memory, with the descriptor through which `assess` can read it after this process is killed.

    Only Linux has memory with a descriptor. A file instead could block the host, or kill it on a full disk.
    """
    if not hasattr(os, "memfd_create"):
        return private_number(), None
    descriptor = os.memfd_create("assess-expect")
    try:
        os.ftruncate(descriptor, 8)
        return memoryview(mmap.mmap(descriptor, 8)).cast("q"), descriptor
    except BaseException:
        os.close(descriptor)
        raise
