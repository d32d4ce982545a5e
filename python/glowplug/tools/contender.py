"""Runners that take turns, so that a change in the machine's speed reaches all of them."""

import time
from collections.abc import Sequence

from glowplug.tools.job import Job, Round
from glowplug.tools.worker import Worker, WorkerError

_SETTLING_SECONDS = 0.1  # lets the other side's thread pool stop spinning


def runner_of(job: Job) -> str:
    return "glowplug.tools.trtexec" if job.configuration.runtime == "trtexec" else "glowplug.tools.sessions"


class Contender:
    """One runner in its own process. Once that has failed it is left out."""

    def __init__(self, generator: str, *arguments: object) -> None:
        self._worker = Worker(generator, *arguments)
        self.first_result_s: float | None = None
        self.rounds: list[Round] = []
        self.crash: str | None = None

    @staticmethod
    def of(job: Job) -> "Contender":
        return Contender(f"{runner_of(job)}:measure", job)

    def wait_until_ready(self, timeout: float | None) -> None:
        try:
            self.first_result_s = self._worker.result(timeout)
        except WorkerError as error:
            self._give_up(error)

    def take_turn(self, timeout: float) -> None:
        try:
            self.rounds.append(self._worker.step(timeout))
        except WorkerError as error:
            self._give_up(error)

    def stop(self) -> None:
        self._worker.stop()

    def _give_up(self, error: WorkerError) -> None:
        self.crash = str(error)
        self.stop()


def take_turns(contenders: Sequence[Contender], rounds: int, timeout: float) -> None:
    for contender in [*contenders] * rounds:
        if not contender.crash:
            time.sleep(_SETTLING_SECONDS if len(contenders) > 1 else 0)
            contender.take_turn(timeout)
