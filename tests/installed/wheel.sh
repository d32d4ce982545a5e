#!/usr/bin/env bash
# Installs a wheel, or a git+file:// URL, into a fresh environment outside the checkout, and runs a model with it.
set -euo pipefail
package=$1
model=$(realpath "$(dirname "$0")/../../examples/c/classifier.onnxtxt")
if [[ -f $package ]]; then
  package=$(realpath "$package")
  bytes=$(stat --format=%s "$package")
  echo "$package: $bytes bytes"
  ((bytes < 25000000)) || { echo "the wheel must be under 25 MB" >&2; exit 1; }
fi
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
unset PYTHONPATH LD_LIBRARY_PATH

python3 -m venv env
env/bin/pip install --quiet "$package"
env/bin/python -c 'import numpy; numpy.save("points.npy", numpy.float32([[2, 0]]))'
env/bin/glowplug run "$model" --input points=points.npy --output-dir results
env/bin/python - "$model" <<'PYTHON'
import sys

import numpy as np

import glowplug

[from_python] = glowplug.InferenceSession(sys.argv[1]).run(None, {"points": np.load("points.npy")})
scores = np.exp([[2, 0, -2]])
for result in (from_python, np.load("results/probabilities.npy")):
    np.testing.assert_allclose(result, scores / scores.sum(), rtol=1e-5)
PYTHON

ldd env/lib/python*/site-packages/glowplug/{_core*.so,bin/glowplug,lib/*} | grep '=>' > libraries
if grep -vE "=> ($work/|/lib|/usr/lib)|libstdc\+\+|libgcc_s" libraries; then
  echo "these libraries are neither in the package nor the system's" >&2
  exit 1
fi
