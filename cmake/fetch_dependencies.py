"""Installs Glowplug's C++ dependencies from conda-forge. Usage: fetch_dependencies.py PREFIX"""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

PACKAGES = [
    "cli11 2.7.*",
    "fmt 12.1.*",  # what spdlog is built for
    "gtest 1.18.*",
    "libabseil 20260526.*",
    "libhwy 1.4.*",
    "libonnx 1.22.*",
    "libprotobuf 7.35.*",
    "nlohmann_json 3.12.*",
    "spdlog 1.17.*",
    "xxhash 0.8.*",
    # These are for their headers, which must ask no more than the oldest releases that Glowplug runs beside.
    "cuda-cudart-dev 13.0.*",
    "cuda-nvrtc-dev 13.0.*",
    "onnxruntime-cpp 1.24.* *_cpu",
]
# The system's own are used: a second libstdc++ in a Python process crashes it.
COMPILER_RUNTIMES = ("libstdcxx", "libgcc", "libgomp", "_openmp")


async def fill(prefix: Path) -> None:
    records = await solve(["conda-forge"], PACKAGES, virtual_packages=VirtualPackage.detect())
    wanted = [record for record in records if not record.name.normalized.startswith(COMPILER_RUNTIMES)]
    await install(wanted, prefix, show_progress=False)


def main(prefix: Path) -> None:
    stamp = prefix / "installed.txt"
    listing = "\n".join(PACKAGES)
    if not stamp.exists() or stamp.read_text() != listing:
        print(f"Installing C++ libraries from conda-forge into {prefix}", flush=True)
        asyncio.run(fill(prefix))
        stamp.write_text(listing)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
