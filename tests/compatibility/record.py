"""Record a sample store of the current format, which every later release must be able to open.

Run `uv run python -m tests.compatibility.record` after adding a migration.
"""

import argparse
import gzip
import json
import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.memory.admin.backups import back_up
from agent_memory.store.migrations import latest_version
from tests.compatibility import sample
from tests.support.scripted_provider import ScriptedProvider


def record_store(ctx, copy):
    calls = sample.fill(ctx)
    back_up(ctx.settings, copy)
    with closing(sqlite3.connect(copy)) as db:
        db.execute("VACUUM")
    sample.store_file(latest_version()).write_bytes(gzip.compress(copy.read_bytes(), mtime=0))
    answers = [
        {"tool": tool, "arguments": arguments, "answer": sample.lasting(sample.call(ctx, tool, **arguments))}
        for tool, arguments in calls
    ]
    _write(sample.answers_file(latest_version()), answers)


def _write(path, content):
    """Short lists and objects stay on one line, so that a change is a short diff."""
    text = json.dumps(content, indent=1, ensure_ascii=False)
    innermost = r"[\[{]\n[^\[\]{}]{1,200}\n *[\]}]"
    text = re.sub(innermost, lambda found: re.sub(r"\n *", " ", found[0]), text)
    path.write_text(text + "\n", encoding="utf-8")
    print(f"Wrote {path.name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unreleased", action="store_true", help="replace what was recorded: no release has it yet")
    unreleased = parser.parse_args().unreleased
    with tempfile.TemporaryDirectory() as folder, ScriptedProvider() as provider:
        places = {"MEMORY_DB": f"{folder}/memory.db", "MEMORY_CONFIG": f"{folder}/memory-config.json"}
        with App(load_settings(provider.environ() | places)) as app:
            if unreleased or not sample.store_file(latest_version()).exists():
                record_store(app.context, Path(folder, "copy.db"))


if __name__ == "__main__":
    main()
