"""Finding the `assess` program, and running it behind pipes that never block."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import select
import subprocess
import threading
from pathlib import Path

FilePath = str | os.PathLike[str]

PIPE_BYTES = 1 << 20

# A forked process must close its copies of our pipes, or `assess` would never see their end. So no fork happens
# while one is being opened or closed.
_no_fork = threading.RLock()
_children: set[Child] = set()


def find_program() -> str:
    """`ASSESS_BIN`, else the one that was installed with this package, else the one on `PATH`."""
    if named := os.environ.get("ASSESS_BIN"):
        return named
    packages = Path(__file__).absolute().parent.parent
    # `pip install --target` puts it beside the package, and other installs above lib/pythonX.Y/site-packages.
    prefixes = [packages, *packages.parents[2:3]] if packages.name.endswith("-packages") else [packages]
    beside = (prefix / "bin" / "assess" for prefix in prefixes)
    return next((str(path) for path in beside if os.access(path, os.X_OK)), "assess")


@functools.cache
def default_log(folder: str) -> str:
    """Where `assess` keeps it. It cannot be asked, as it may be what is missing."""
    with _no_fork, contextlib.suppress(OSError, subprocess.SubprocessError):
        found = subprocess.check_output(
            ["git", "rev-parse", "--git-common-dir"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=1,
        )
        return os.path.join(folder, os.fsdecode(found.removesuffix(b"\n")), "assess", "assess.db")
    return os.path.join(folder, "assess.db")


def file_option(name: str, path: FilePath | None) -> list[str]:
    return [] if path is None else [f"--{name}={os.path.abspath(path)}"]


class Child:
    """A running `assess`. Its standard output and standard error arrive together, a line at a time."""

    def __init__(self, arguments: list[str], folder: str) -> None:
        with _no_fork:
            self._start(arguments, folder)
            _children.add(self)

    def _start(self, arguments: list[str], folder: str) -> None:
        # We keep the reading end too, so that writing to a dead process never raises SIGPIPE in the host.
        self._unread, self._input = os.pipe()
        self._output, theirs = os.pipe()
        self._open = {self._unread, self._input, self._output}
        self._partial_line = b""
        self.has_ended = False
        try:
            # In a session of its own, it outlives a Ctrl-C for long enough to store what it was sent.
            self._process = subprocess.Popen(
                [find_program(), *arguments],
                stdin=self._unread,
                stdout=theirs,
                stderr=theirs,
                cwd=folder if os.path.isdir(folder) else None,
                start_new_session=True,
            )
        except BaseException:
            self._close(*self._open)
            raise
        finally:
            os.close(theirs)
        os.set_blocking(self._input, False)
        os.set_blocking(self._output, False)
        with contextlib.suppress(AttributeError, OSError):
            fcntl.fcntl(self._input, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def write(self, data: memoryview) -> memoryview:
        """Writes what fits, and returns the rest."""
        try:
            return data[os.write(self._input, data) :] if data else data
        except BlockingIOError:
            return data

    def read_lines(self) -> list[bytes]:
        try:
            data = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return []
        self.has_ended = not data
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        return lines

    def wait(self, seconds: float, to_write: bool) -> None:
        """Waits until there is something to read or, if asked, room to write."""
        events = select.poll()
        events.register(self._output, select.POLLIN)
        if to_write:
            events.register(self._input, select.POLLOUT)
        events.poll(max(seconds, 0) * 1000)

    def end_input(self) -> None:
        self._close(self._input)

    def kill(self) -> None:
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.let_go()

    def let_go(self) -> None:
        """Leaves the process to end by itself, or to the parent that this process was forked from."""
        self._close(*self._open)
        _children.discard(self)
        # Otherwise Python warns that it is still running.
        self._process.returncode = 0

    def _close(self, *descriptors: int) -> None:
        with _no_fork:
            for descriptor in self._open.intersection(descriptors):
                self._open.remove(descriptor)
                os.close(descriptor)


def _after_fork() -> None:
    global _no_fork
    _no_fork = threading.RLock()
    for child in list(_children):
        child.let_go()


os.register_at_fork(
    before=lambda: _no_fork.acquire(), after_in_parent=lambda: _no_fork.release(), after_in_child=_after_fork
)
