"""Reading a session in OpenCode's database as if it were a transcript, at the path DATABASE/SESSION.

Its first line is the session's row, and each further line a message with its parts. The database is only read.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

# Rows change in place, so every line counts as this long. An offset then stays with its message.
_LINE_BYTES = 4096
_BUSY_SECONDS = 0.5
_MESSAGES = "SELECT id FROM message WHERE session_id = ? ORDER BY time_created, id"


def holds(path: str) -> bool:
    # Called for every transcript, and most are files.
    return not path.endswith((".jsonl", ".json", ".zst")) and Path(path).parent.is_file()


def sessions(database: Path) -> list[tuple[str, str]]:
    """The path and the folder of each, but for those of sub-agents."""
    if not database.is_file():
        return []
    with _opened(database) as db:
        rows = db.execute("SELECT id, directory FROM session WHERE parent_id IS NULL")
        return [(str(database / session), folder) for session, folder in rows]


def lines_of(path: str, start: int) -> Iterator[tuple[int, bytes]]:
    session = Path(path).name
    with _opened(Path(path).parent) as db:
        for number, id_ in enumerate(_line_ids(db, session)):
            if number * _LINE_BYTES >= start:
                yield number * _LINE_BYTES, (_message(db, id_) if number else _header(db, id_)).encode()


def size_of(path: str) -> int:
    with _opened(Path(path).parent) as db:
        return len(_line_ids(db, Path(path).name)) * _LINE_BYTES


def id_before(path: str, end: int) -> bytes:
    """That of the line in which the byte before `end` lies."""
    with _opened(Path(path).parent) as db:
        return "".join(_line_ids(db, Path(path).name)[(end - 1) // _LINE_BYTES :][:1]).encode() if end else b""


def modified_at(path: str) -> float:
    with _opened(Path(path).parent) as db:
        row = db.execute("SELECT max(time_created) FROM message WHERE session_id = ?", (Path(path).name,)).fetchone()
    return float(row[0] or 0) / 1000


@contextmanager
def _opened(database: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", _BUSY_SECONDS, uri=True)) as db:
            db.text_factory = lambda text: text.decode(errors="replace")
            # One snapshot for all that is read.
            db.execute("BEGIN")
            yield db
    except sqlite3.Error as error:
        raise OSError(None, str(error), str(database)) from None


def _line_ids(db: sqlite3.Connection, session: str) -> list[str]:
    """The last message counts only once it is written whole, as a file's last line does."""
    ids = [id_ for (id_,) in db.execute(_MESSAGES, (session,))]
    is_whole = (
        "SELECT json_extract(data, '$.time.completed') OR json_extract(data, '$.role') = 'user'"
        " AND EXISTS (SELECT 1 FROM part WHERE message_id = message.id) FROM message WHERE id = ? AND json_valid(data)"
    )
    if ids and not (db.execute(is_whole, ids[-1:]).fetchone() or [True])[0]:
        ids.pop()
    return [session, *ids] if ids else []


def _header(db: sqlite3.Connection, session: str) -> str:
    columns = ("id", "parent_id", "directory", "permission")
    row = db.execute(f"SELECT {', '.join(columns)} FROM session WHERE id = ?", (session,)).fetchone()
    return json.dumps(dict(zip(columns, row or (), strict=False)))


def _message(db: sqlite3.Connection, id_: str) -> str:
    (info,) = db.execute("SELECT data FROM message WHERE id = ?", (id_,)).fetchone()
    parts = ",".join(part for (part,) in db.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", (id_,)))
    return f'{{"id":{json.dumps(id_)},"info":{info},"parts":[{parts}]}}'
