#!/usr/bin/env bash
# Usage: run.sh FOLDER SECONDS [TARGET...]. FOLDER holds the fuzzer, and keeps its corpora and findings.
set -euo pipefail
cd "$1"
seconds=$2
shift 2
(($# > 0)) || set -- load run proto npy archive table option profile cache

python - <<'PYTHON'
import shutil
from pathlib import Path

import numpy as np
import onnx

for target in ("load", "run", "proto", "npy", "archive", "table", "option", "profile", "cache"):
    Path("corpus", target).mkdir(parents=True, exist_ok=True)
for case in Path(onnx.__path__[0], "backend/test/data/node").iterdir():
    for target, pattern in (("load", "*.onnx"), ("run", "*.onnx"), ("proto", "*/input_0.pb")):
        for path in case.glob(pattern):
            if path.stat().st_size <= 2048:
                shutil.copy(path, Path("corpus", target, case.name))
for dtype in ("<f4", ">i8", "?"):
    np.save(f"corpus/npy/{np.dtype(dtype).name}", np.ones((2, 3), dtype, order="F"))
Path("corpus/archive/one").write_bytes(b"GLOWPLUG" + np.int64([1, 1, 8, 0, 8, 0, 0, 0]).tobytes())
Path("corpus/table/tensorrt").write_text("TRT-8601-EntropyCalibration2\nimage: 3c010a14\n")
Path("corpus/profile/two").write_text("x:1x2,z:2,x:3x4,z:2")
PYTHON

for target; do
  GLOWPLUG_FUZZ_TARGET=$target ./fuzzer -max_total_time="$seconds" -max_len=2048 -timeout=60 \
    -artifact_prefix="$target-" -verbosity=0 -print_funcs=0 -print_final_stats=1 "corpus/$target"
done
