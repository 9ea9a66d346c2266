"""Taking the new answer for real."""

from __future__ import annotations

import json
import os
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Self, cast

from ._command import Child, FilePath, file_option
from ._encode import encode
from .assessment import Assessment

_assessors: weakref.WeakSet[Assessor] = weakref.WeakSet()


class AssessError(Exception):
    """There is no answer: the binding was rejected, or `assess` is missing, failed or took too long."""


class Assessor:
    """Asks one long-lived `assess eval`, which reads the policy when it starts. Threads and forks may share it."""

    def __init__(
        self, config: FilePath | None = None, *, explain: bool = False, timeout: float = 10.0
    ) -> None:
        self._arguments = ["eval", "--stream", *file_option("config", config), *["--explain"] * explain]
        self._folder = os.getcwd()
        self._timeout = timeout
        self._lock = threading.Lock()
        self._child: Child | None = None
        _assessors.add(self)

    def assess(self, binding: Mapping[str, object]) -> Assessment:
        """The binding's assessment. It raises `AssessError` if there is none."""
        try:
            question = (encode(binding) + "\n").encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise AssessError(f"the binding cannot be sent: {error}") from error
        deadline = time.monotonic() + self._timeout
        if not self._lock.acquire(timeout=self._timeout):
            raise AssessError(f"assess gave no answer in {self._timeout} s")
        try:
            answer = json.loads(self._ask(question, deadline))
        except BaseException as error:
            # Its next line would be taken for the answer to the next question.
            self._stop()
            if isinstance(error, (OSError, ValueError)):
                raise AssessError(f"cannot run assess: {error}") from error
            raise
        finally:
            self._lock.release()
        if "error" in answer:
            raise AssessError(answer["error"])
        return cast(Assessment, answer)

    def close(self) -> None:
        """Ends the process. A later question starts another, which reads the policy again."""
        with self._lock:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if getattr(self, "_child", None):
            self._stop()

    def _ask(self, question: bytes, deadline: float) -> bytes:
        was_running = self._child is not None
        child = self._child or Child(self._arguments, self._folder)
        self._child = child
        unwritten = memoryview(question)
        complaint = "assess ended without an answer"
        while not child.has_ended:
            if time.monotonic() >= deadline:
                raise AssessError(f"assess gave no answer in {self._timeout} s")
            unwritten = child.write(unwritten)
            child.wait(deadline - time.monotonic(), to_write=bool(unwritten))
            for line in child.read_lines():
                if line.startswith(b"{"):
                    return line
                complaint = line.decode(errors="replace")
        if not was_running:
            raise AssessError(complaint)
        # It may have died long before this question.
        self._stop()
        return self._ask(question, deadline)

    def _stop(self) -> None:
        if self._child:
            self._child.kill()
        self._child = None


def _after_fork() -> None:
    for assessor in _assessors:
        assessor._child = None
        assessor._lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)
