"""A small store with one of everything, and the calls whose answers every later release must repeat."""

import hashlib
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from agent_memory import operations
from agent_memory.memory.admin.tokens import create_token
from agent_memory.memory.sessions.capture import capture
from agent_memory.schemas.admin import TokenRequest
from agent_memory.schemas.sessions import CaptureRequest
from agent_memory.server.tools import TOOLS
from agent_memory.text.lines import new_lines

FOLDER = Path(__file__).parent
# Not random, so that nobody takes the committed file for a leak.
SECRET = "amem_" + "0" * 48
GUIDE = "# Valves\n\nThe relief valve opens at nine bar.\n\n# Pumps\n\nThe feed pump is primed by hand.\n"
WRITTEN = "target_temperature: 21\nburner_schedule: weekdays\n"
# These follow the clock, the settings or a release's wording, and not the store.
_NOT_THE_STORES = {"notice", "note", "hint", "provider", "model", "pending", "awaiting_model", "weight", "strength"}


def store_file(version):
    return FOLDER / f"format-{version}.db.gz"


def answers_file(version):
    return FOLDER / f"format-{version}.json"


def call(ctx, tool, /, **arguments):
    return operations.run(TOOLS[tool].operation, ctx, arguments).structured()


def fill(ctx):
    """Needs a model. Returns the calls to ask again."""

    def save(text, **arguments):
        return call(ctx, "ingest_memory", text=text, **{"source": "plant@main"} | arguments)["id"]

    labels = {"files": ["halls/b.yaml"], "recall_when": ["the radiators are cold"]}
    cause = save(
        "The boiler in Hall B lost pressure.", **labels, kind="finding", tags=["boiler"], occurred_at="2026-01-05"
    )
    effect = save(f"We serviced the boiler in Hall B because of Memory {cause}.", kind="decision", importance="high")
    assert call(ctx, "consolidate_memories", project="plant")["insights"]
    edited = save("The night shift starts at ten.", occurred_at="2026-01-01", pinned=True, session="handover")
    call(ctx, "update_memory", id=edited, text="The night shift starts at eleven.")
    replaced = save("Spare parts come from Lyon.", project="global")
    save("Spare parts come from Turin. 备件来自都灵。", project="global", supersedes=[replaced])
    forgotten = save("The canteen closes in August.")
    call(ctx, "forget_memory", id=forgotten)
    call(ctx, "load_document", name="guide.md", text=GUIDE, project="plant")
    save("This one still waits for its summary.", wait=False)
    failure = {"command": "make heat", "error": "error: the burner has no gas", "worked": ["make gas heat"]}
    turn = {
        "key": "1",
        "session": "monday",
        "at": "2026-01-06T08:00Z",
        "prompt": "Warm up the hall.",
        "answer": "It is warm.",
        "lines": new_lines("", WRITTEN),
    }
    capture(ctx, CaptureRequest.of(project="plant", turns=[turn | {"failures": [failure], "files": ["halls/b.yaml"]}]))
    call(ctx, "ingest_memory", text="Raise the thermostat", kind="commit", project="plant", wait=False)
    create_token(ctx, TokenRequest.of(name="reader", projects=["plant"], read_only=True))
    with closing(sqlite3.connect(ctx.settings.db)) as db, db:
        db.execute("UPDATE tokens SET digest = ?", (hashlib.sha256(SECRET.encode()).hexdigest(),))
        ids = [id_ for (id_,) in db.execute("SELECT id FROM memories WHERE role != 'document'")]
        assert db.execute("SELECT 1 FROM edges").fetchone()
    return [
        ("get_memories", {"ids": ids, "history": True}),
        ("memory_stats", {}),
        ("related_memories", {"id": effect, "edge": "causal"}),
        ("read_document", {"name": "guide.md", "lines": "1-7"}),
        ("search_memories", {"query": "都灵", "mode": "keyword", "limit": 1}),
        ("search_memories", {"query": "when does the late crew begin?", "mode": "semantic", "limit": 1}),
        ("search_memories", {"query": "burner", "kind": "episode", "mode": "keyword", "limit": 1}),
        ("search_memories", {"query": "night shift", "as_of": "2026-01-02", "limit": 1}),
    ]


def lasting(answer):
    if isinstance(answer, dict):
        return {key: lasting(value) for key, value in answer.items() if key not in _NOT_THE_STORES}
    return [lasting(item) for item in answer] if isinstance(answer, list) else answer


def structure(path):
    """What a store is made of, however it came to be: ALTER TABLE spells a table differently than CREATE TABLE."""
    with closing(sqlite3.connect(path)) as db:
        found = {}
        for kind, name, sql in db.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL").fetchall():
            if kind == "table" and "VIRTUAL" not in sql:
                columns = db.execute('SELECT name, type, "notnull", pk FROM pragma_table_info(?)', (name,))
                keys = 'SELECT "table", "from", on_delete FROM pragma_foreign_key_list(?)'
                found[name] = {*columns, *db.execute(keys, (name,)), "AUTOINCREMENT" in sql}
            else:
                found[name] = re.sub(r"[\s\"]", "", sql)
        return found
