"""Fixtures: files to load or import."""

import json

import pytest


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "files").mkdir()
    return path


@pytest.fixture
def write(folder):
    """write(name, content) makes a file. A list becomes JSON Lines, and a dict JSON."""

    def make(name, content, encoding="utf-8"):
        if isinstance(content, list):
            content = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in content)
        elif isinstance(content, dict):
            content = json.dumps(content, indent=2, ensure_ascii=False)
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return make
