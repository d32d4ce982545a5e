"""What a run is made on."""

import os
import platform
from dataclasses import dataclass
from typing import Any

import glowplug
from glowplug import _core
from glowplug.tools.results import Run


@dataclass(frozen=True)
class Machine:
    facts: dict[str, Any]
    versions: dict[str, str]
    gpu_problem: str | None

    @staticmethod
    def describe(card: int = 0) -> "Machine":
        gpu = _core.describe_gpu()
        memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        facts = _core.describe_cpu() | {"memory_gib": round(memory_bytes / 2**30, 1), "system": platform.platform()}
        versions = {"glowplug": glowplug.__version__, "python": platform.python_version()}
        if gpu["problems"] or card >= len(gpu["cards"]):
            return Machine(facts, versions, [*gpu["problems"], f"there is no GPU {card}"][0])
        name, memory_bytes = gpu["cards"][card]
        facts |= {"gpu": name, "gpu_memory_gib": round(memory_bytes / 2**30, 1)}
        return Machine(facts, versions | {"cuda": gpu["cuda"], "nvrtc": gpu["nvrtc"]}, None)

    def new_run(self, peer_versions: dict[str, str], settings: dict[str, Any], **origin: Any) -> Run:
        parts = self.facts.get("gpu"), self.facts["cpu"], f"{self.facts['cores']} cores"
        return Run(", ".join(filter(None, parts)), self.facts, self.versions | peer_versions, settings, **origin)
