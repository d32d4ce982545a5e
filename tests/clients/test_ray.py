"""The Ray example, on a local cluster."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from examples import ray_batch_inference as example

MODEL = Path(example.__file__).parent / "c" / "classifier.onnxtxt"
POINTS = np.random.default_rng(0).standard_normal((4000, 2), np.float32)


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows").mkdir()
    for ids in np.split(np.arange(len(POINTS)), 8):
        points = pa.FixedSizeListArray.from_arrays(POINTS[ids].ravel(), 2)
        pq.write_table(pa.table({"id": ids, "points": points}), tmp_path / "rows" / f"{ids[0]}.parquet")
    return tmp_path / "rows"


def assert_each_row_is_scored_once(folder):
    table = pq.read_table(folder).to_pydict()
    assert sorted(table["id"]) == list(range(len(POINTS)))
    scores = np.exp(POINTS[table["id"]] @ [[1, 0, -1], [0, 1, -1]])
    np.testing.assert_allclose(table["probabilities"], scores / scores.sum(1, keepdims=True), rtol=1e-5)


def test_the_command(rows, tmp_path):
    subprocess.run([sys.executable, example.__file__, MODEL, rows, tmp_path / "scored"], check=True)
    assert_each_row_is_scored_once(tmp_path / "scored")


def test_a_killed_worker_loses_and_doubles_no_row(rows, tmp_path):
    marker, compiled = tmp_path / "killed", tmp_path / "fast.onnx"
    flags = ["-o", compiled, "--embed", "--arch=sm_90", "--shapes=points:256x2"]
    subprocess.run([sys.executable, "-m", "glowplug", "compile", MODEL, *flags], check=True)

    class Doomed(example.Scorer):
        def __call__(self, batch):
            if 2400 in batch["id"] and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    example.ray.cloudpickle.register_pickle_by_value(example)  # the workers cannot import it
    with example.local_cluster(2):
        scored = example.score(example.ray.data.read_parquet(str(rows)), compiled, 2, scorer=Doomed)
        scored.write_parquet(str(tmp_path / "scored"))
    assert marker.exists()
    assert_each_row_is_scored_once(tmp_path / "scored")
