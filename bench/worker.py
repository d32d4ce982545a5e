"""Runs a generator in a fresh process, one step at a time. A crash or a hang there costs only its own row."""

import multiprocessing
import os
import pkgutil
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any


class WorkerError(Exception):
    pass


class Worker:
    """Starts on its first step at once. The generator is named, so that only the worker imports it."""

    def __init__(self, generator: str, *arguments: object) -> None:
        context = multiprocessing.get_context("spawn")
        self._generator = generator
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, generator, arguments))
        self._process.start()
        far_end.close()

    def wait(self, timeout: float | None) -> bool:
        """Whether the step under way has ended in time."""
        return self._pipe.poll(timeout)

    def result(self, timeout: float | None = None) -> Any:
        """What the step under way yields."""
        if not self.wait(timeout):
            raise WorkerError(f"{self._generator} gave no answer in {timeout} s")
        try:
            answer = self._pipe.recv()
        except EOFError:
            self._process.join()
            raise WorkerError(f"{self._generator} died with status {self._process.exitcode}") from None
        if isinstance(answer, WorkerError):
            raise answer
        return answer

    def step(self, timeout: float) -> Any:
        self._pipe.send(None)
        return self.result(timeout)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection, generator: str, arguments: tuple[object, ...]) -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # only the results go to standard output
    try:
        for answer in pkgutil.resolve_name(generator)(*arguments):
            pipe.send(answer)
            pipe.recv()
    except Exception as error:
        traceback.print_exc(limit=-4)
        pipe.send(WorkerError(f"{generator}: {type(error).__name__}: {error}"))
