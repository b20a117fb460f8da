"""What a folder of shared files costs: the first sync, a sync with nothing to do, and a session's start."""

import argparse
import subprocess
from dataclasses import replace
from pathlib import Path

from agent_memory.app import App
from agent_memory.checkout.repository import Repository
from agent_memory.config import load_settings
from agent_memory.formats.shared_note import SharedNote, file_name, render
from agent_memory.memory.recall.brief import recall_at_start
from agent_memory.memory.sharing.session_start import start_session
from agent_memory.memory.sharing.sync import sync
from agent_memory.records import now
from agent_memory.schemas.recall import StartRequest
from agent_memory.schemas.sharing import FOLDER, SyncRequest
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder, settings_in
from benchmarks.support.timing import Stopwatch


def git(root: Path, *words: str) -> None:
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.invalid")
    subprocess.run(["git", "-C", root, *identity, *words], check=True, capture_output=True)


def commit_files(root: Path, numbers: range, retries: int) -> None:
    for n in numbers:
        text = f"Worker {n} in jobs/w{n}.py retries {retries} times, and then parks the job in queue q{n}."
        note = SharedNote(text=text, tags=("jobs",), recall_when=(f"job {n} is stuck",), key=f"{n:06}", date=now())
        (root / FOLDER / file_name(replace(note, text=f"worker {n}"))).write_bytes(render(note))
    git(root, "add", "-A")
    git(root, "commit", "-m", "Share")


def measure(folder: Path, files: int, rounds: int, db: str | None) -> dict[str, dict[str, float]]:
    (root := folder / "shop").joinpath(FOLDER).mkdir(parents=True)
    git(root, "init", "-b", "main")
    commit_files(root, range(files), 3)
    watch = Stopwatch()
    with App(load_settings(settings_in(folder) | ({"MEMORY_DB": db} if db else {}))) as app:
        ctx, start = replace(app.context, user_confirmed=True), StartRequest.of(project="shop", root=str(root))

        def synced(expected: int) -> None:
            changes = sync(ctx, SyncRequest.of(project="shop"), Repository(str(root))).changes
            assert len(changes) == expected, changes[:3]

        watch.time("first sync", lambda: synced(files))
        for round_ in range(rounds):
            watch.time("reading the files", lambda: [path.read_bytes() for path in (root / FOLDER).iterdir()])
            watch.time("nothing to do", lambda: synced(0))
            watch.time("brief alone", lambda: recall_at_start(ctx, start))
            watch.time("brief at a session's start", lambda: start_session(ctx, start))
            # On a busy machine that one may have gone on in the background, and this waits for it.
            synced(0)
            commit_files(root, range(5), 4 + round_)
            watch.time("five edits pulled", lambda: synced(5))
    return watch.against("reading the files")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--db", help="the URL of an empty PostgreSQL database")


def run(options: argparse.Namespace) -> None:
    with scratch_folder() as folder:
        measured = measure(folder, options.files, options.rounds, options.db)
    print_table(f"Syncing {options.files:,} files", measured, digits=1)
