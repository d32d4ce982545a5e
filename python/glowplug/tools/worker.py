"""Runs a generator in a fresh process, one step at a time. A crash or a hang there costs only its own row."""

import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from glowplug.tools.text import one_line


class WorkerError(Exception):
    pass


class Worker:
    """Starts on its first step at once. The generator is named, so that only the worker imports it."""

    def __init__(self, generator: str, *arguments: object) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, generator, arguments))
        self._process.start()
        self._group: int | None = self._process.pid
        far_end.close()

    def wait(self, timeout: float | None) -> bool:
        """Whether the step under way has ended in time."""
        return self._pipe.poll(timeout)

    def result(self, timeout: float | None = None) -> Any:
        """What the step under way yields."""
        if not self.wait(timeout):
            raise WorkerError("no answer within the time limit")
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            status = self._process.exitcode or 0
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise WorkerError(f"the process died: {cause}") from None
        if isinstance(answer, WorkerError):
            raise answer
        return answer

    def step(self, timeout: float) -> Any:
        with suppress(OSError):  # the process has died, which result() reports
            self._pipe.send(None)
        return self.result(timeout)

    def stop(self) -> None:
        """Ends the programs that the worker has started too."""
        self._process.kill()
        if self._group:
            with suppress(ProcessLookupError):
                os.killpg(self._group, signal.SIGKILL)
        self._group = None
        self._process.join()
        self._pipe.close()


def _serve(pipe: Connection, generator: str, arguments: tuple[object, ...]) -> None:
    os.setpgid(0, 0)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # only the results go to standard output
    try:
        for answer in pkgutil.resolve_name(generator)(*arguments):
            pipe.send(answer)
            pipe.recv()
    except Exception as error:
        if not generator.startswith("glowplug."):  # the suite's own runners fail because of a model, and not of code
            traceback.print_exc(limit=-4)
        with suppress(OSError):
            pipe.send(WorkerError(one_line(f"{type(error).__name__}: {error}")))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os.killpg(0, signal.SIGKILL)
