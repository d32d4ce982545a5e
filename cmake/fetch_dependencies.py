"""Installs Glowplug's C++ dependencies from conda-forge. Usage: fetch_dependencies.py PREFIX"""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

# A build is named where a C++ library is loaded at run time: these ones work with GCC 12's libstdc++.
PACKAGES = [
    "libonnx ==1.22.0 hd8ccbc4_2",
    "libprotobuf ==7.35.1 h622638d_3",
    "libabseil ==20260526.0 cxx17_h0dc7533_3",
    "libhwy ==1.4.0 h57c4cff_2",
    "fmt ==12.1.0 h76c4fd7_1",
    "gtest ==1.15.2 h434a139_0",
    "cli11 2.7.*",
    "cuda-cudart-dev 13.0.*",
    "cuda-nvrtc-dev 13.0.*",
    "nlohmann_json 3.12.*",
    "onnxruntime-cpp ==1.24.2 hc421db2_0_cpu",  # for its headers
    "spdlog 1.17.*",
    "xxhash 0.8.*",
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
