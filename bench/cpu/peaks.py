"""What the processor can do at most."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Peaks:
    gflops: float  # of fp32 vector multiply-adds
    gigabytes_per_second: float

    @staticmethod
    def measure(threads: int, folder: Path) -> "Peaks":
        program, source = folder.absolute() / "peaks", Path(__file__).with_suffix(".cc")
        subprocess.run(["c++", "-std=c++23", "-O3", "-march=native", "-pthread", source, "-o", program], check=True)
        return Peaks(*map(float, subprocess.check_output([program, str(threads)]).split()))
