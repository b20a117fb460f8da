"""Every page is followed as a reader would follow it.

A page's `sh` and `python` blocks run in order, on a new store with no LLM, in a scratch repository `shop` that holds a
copy of README.md and docs/. `export`, `cd`, pipes and here-documents work. A command must exit with 0, unless its
comment says "exits 1". A `text` block shows what the plain `agent-memory` commands of the block before it print.
Servers and dashboards start on free ports, which stand in for 8765 and 8501, and keep running.
What a test cannot run (another host, Docker, an LLM, `uv sync`) goes in a `console` block: see test_references.py.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.homes import move_home, stand_in
from tests.support.pages import PAGES, ROOT, blocks, commands
from tests.support.reader import Reader

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the docs' commands are written for a POSIX shell")


@pytest.fixture
def printed():
    """The output of each command that the reader ran in this process."""
    return []


@pytest.fixture
def reader(cli, printed, environ, tmp_path, monkeypatch, cleanup):
    move_home(tmp_path / "home", monkeypatch)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for manager in ("systemctl", "launchctl"):
        stand_in(tmp_path / "bin", manager, monkeypatch, 'test "$1" != print')
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    shop = tmp_path / "shop"
    shutil.copytree(ROOT / "docs", shop / "docs")
    shutil.copy(ROOT / "README.md", shop)
    subprocess.run(["git", "init", shop], check=True, capture_output=True)
    monkeypatch.chdir(shop)

    def recording_cli(*words, **options):
        done = cli(*words, **options)
        printed.append(done.out)
        return done

    return Reader(recording_cli, monkeypatch, cleanup, tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name)
def test_every_command_of_a_page_works(page, reader, printed):
    for language, text in blocks(page, "sh", "python", "text"):
        if language == "text":
            assert "".join(printed) == text
            continue
        printed.clear()
        for step in commands(text) if language == "sh" else [text]:
            try:
                (reader.type if language == "sh" else reader.run_python)(step)
            except Exception as error:
                error.add_note(f"{page.name}: {step}")
                raise


@pytest.mark.parametrize("command", ["agent-memory show 99", "agent-memory show 99 | cat", "curl https://example.com"])
def test_a_command_that_fails_or_leaves_the_machine_fails_its_page(reader, command):
    with pytest.raises(AssertionError):
        reader.type(command)
