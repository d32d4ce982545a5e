"""The sources include only what the table in docs/architecture.md allows."""

import re

from support import ROOT


def allowed_layers():
    """For each folder, the layers that its row names and those that they may use."""
    allowed = {}
    table = (ROOT / "docs/architecture.md").read_text().partition("\n## ")[0]
    for row in re.findall(r"^\| (`src/\w+`.*)\|$", table, re.MULTILINE):
        folders, _, uses = (cell.strip() for cell in row.split("|"))
        named = set(allowed) if uses == "all above" else {f"src/{name}" for name in re.findall(r"\w+", uses)}
        is_front_end = "src/session" in named
        below = named if is_front_end else named.union(*(allowed[name] for name in named))
        allowed |= {folder: {folder, *below} for folder in re.findall(r"`(.+?)`", folders)}
    return allowed


def test_each_layer_includes_only_what_it_may_use():
    allowed = allowed_layers()
    layers = {f"src/{folder.name}" for folder in (ROOT / "src").iterdir()}
    assert set(allowed) == {*layers, "python"}
    breaches = [
        f"{path.relative_to(ROOT)} includes {header}"
        for folder, may_use in allowed.items()
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".cc", ".h", ".cuh"}
        for header, top in re.findall(r'#include "(([^"/]+)/.+)"', path.read_text())
        if top == ".." or f"src/{top}" in layers - may_use
    ]
    assert breaches == []
