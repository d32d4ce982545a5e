"""The suite's history, and what is made from it: exports and the report."""

import csv
import html
import json
import os
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from glowplug.tools.configurations import CPU, ORT_CPU
from glowplug.tools.history import History
from glowplug.tools.results import Result, Run
from support import assert_mentions, assert_refused, program

FILE = Path("glowplug-history.db")
HOSTILE = "=1+1</script><img src=x onerror='document.title=1'><a href='x'>&amp;$runs"


def passed(model, configuration=CPU, ms=1.0):
    kernels = [{"name": model, "provider": "cpu", "microseconds": ms * 1e3, "nodes": [model]}]
    return Result.of(model, "group", configuration, p50_ms=ms, host_mib=50, kernels=kernels)


def contents(path=FILE):
    history = History(path)
    return [(run, history.results(run)) for run in history.runs()]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_100_kills_during_writes_lose_nothing():
    def write_forever(acknowledgements):
        history = History(FILE, create=True)
        while True:
            run = Run("machine")
            history.save(run, passed("a" * 5000), passed("b" * 5000))
            os.write(acknowledgements, f"{run.id}\n".encode())

    chooser = random.Random(0)
    acknowledged, torn = [], 0
    while torn < 100:
        read_end, write_end = os.pipe()
        if (writer := os.fork()) == 0:
            try:
                write_forever(write_end)
            finally:
                os._exit(1)
        os.close(write_end)
        with open(read_end) as pipe:
            acknowledged.append(pipe.readline().strip())
            time.sleep(chooser.uniform(0, 0.003))
            os.kill(writer, signal.SIGKILL)
            assert os.waitpid(writer, 0)[1] == signal.SIGKILL
            acknowledged += pipe.read().split()
        torn += Path(f"{FILE}-journal").exists()  # so the kill fell inside a transaction
    kept = contents()
    assert {run.id for run, _ in kept} >= set(acknowledged)
    assert all(results == [passed("a" * 5000), passed("b" * 5000)] for _, results in kept)
    assert sqlite3.connect(FILE).execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_merging_adds_what_is_missing_and_can_be_repeated():
    one, other = (History(Path(name), create=True) for name in ("one.db", "other.db"))
    first, second = Run("one", {"cores": 2}, finished="yes"), Run("other")
    one.save(first, passed("a"))
    other.save(second, passed("b"))
    program("history", "merge", "one.db", "other.db")
    second.finished = "yes"
    other.save(second, passed("c"))
    assert program("history", "merge", "other.db", "one.db", FILE).count("0 new runs") == 3
    assert contents() == [(first, [passed("a")]), (second, [passed("b"), passed("c")])]
    assert_mentions(program("history", "list"), first.id, second.id)


def test_exports_keep_names_as_text():
    History(FILE, create=True).save(Run("machine", branch="@branch"), passed(HOSTILE), passed('a,"b"\nc'))
    program("history", "export", "-o", "all.csv")
    with open("all.csv", newline="") as file:
        rows = [(row["model"], row["branch"], row["p50_ms"]) for row in csv.DictReader(file)]
    assert rows == [(f"'{HOSTILE}", "'@branch", "1.0"), ('a,"b"\nc', "'@branch", "1.0")]
    program("history", "export", "-o", "all.json")
    assert json.loads(Path("all.json").read_text())["runs"][0]["results"][0] == vars(passed(HOSTILE))


def test_leaves_alone_a_file_that_it_cannot_read():
    History(FILE, create=True).save(Run("machine"))
    shutil.copy(FILE, "later.db")
    sqlite3.connect("later.db").execute("PRAGMA user_version = 2")
    sqlite3.connect("foreign.db").execute("CREATE TABLE runs (x)")
    Path("notes.txt").write_text("no database at all")
    for name, cause in {"later.db": "version 2", "foreign.db": "not a history", "notes.txt": "not a database"}.items():
        before = Path(name).read_bytes()
        assert_refused(["history", "merge", FILE, "--history", name], name, cause)
        assert Path(name).read_bytes() == before
    assert_refused(["report", "--history", "gone.db"], "gone.db")
    assert_refused(["report", "-o", FILE], "the history itself", status=2)


@pytest.fixture
def report():
    history = History(FILE, create=True)
    old, new = (Result.of(model, "group", CPU, failure=HOSTILE) for model in ("old", "new"))
    history.save(Run("machine"), passed(HOSTILE, ms=2), old, passed("new"))
    latest = Run("machine", branch=HOSTILE, build_url="javascript:alert(1)")
    history.save(latest, passed(HOSTILE), passed(HOSTILE, ORT_CPU, 3), old, new)
    program("report", "-o", "report.html")
    return Path("report.html").absolute()


def test_the_report_holds_its_data_and_its_scripts(report):
    page = report.read_text()
    runs = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert [result["model"] for result in runs[1]["results"] if result["is_new_failure"]] == ["new"]
    assert runs[1]["speed_ups"] == [{"model": HOSTILE, "ours": "cpu", "peer": "ort-cpu", "ratio": 3}]
    assert [len(run["results"][0]["kernels"]) for run in runs] == [0, 1]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_draws_in_a_browser_and_names_stay_text(report):
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={os.getcwd()}/profile",
    ]
    command = ["chromium", *flags, "--dump-dom", report.as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    body = page[page.index("<body") : page.index('<script id="runs"')]
    assert "<title>Glowplug benchmarks</title>" in page
    assert not re.search("<img|<a ", re.sub('"[^"]*"', "", body))
    status, *charts, _ = (
        html.unescape(re.sub("<[^>]*>", "", re.sub('"[^"]*"', "", part))) for part in body.split("<section")[1:]
    )
    assert_mentions(status, "2 passed, 2 failed, 1 new", f"New: new, cpu: {HOSTILE}")
    for chart, words in zip(charts, ["3.00×", "ort-cpu", "cpu, host", " ms"], strict=True):  # noqa: RUF001
        assert_mentions(chart, HOSTILE, words)
