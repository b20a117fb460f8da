"""How long each page of the dashboard takes in Chromium, by store size. The dashboards are timed in turns."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from itertools import islice, pairwise
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Page, sync_playwright

from agent_memory.app import App
from agent_memory.checkout.git import Git
from agent_memory.checkout.projects import find_project
from agent_memory.config import load_settings
from agent_memory.memory.write import indexing
from agent_memory.records import EVIDENT, Edge, Memory, now, role_of
from agent_memory.store import batched
from agent_memory.store.queries import graph, memories, recalls
from agent_memory.store.queries.recalls import Recall
from benchmarks.support import splicing
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder, settings_in
from benchmarks.support.server import Server, environment
from benchmarks.support.timing import wait_for
from tests.support.ports import reserved_port

ROOT = Path(__file__).parents[1]
PAGES = (
    "",
    "sessions",
    "rules",
    "review",
    "files",
    "search",
    "memory?id=5",
    "search?query=backup+of+the+store",
    "graph",
)
PAGES += ("projects", "documents", "insights", "health")
_KINDS = ("fact", "general", "episode", "episode", "commit")
_SESSION_LENGTH, _NOTES_PER_RIVAL, _BATCH = 20, 10, 2000
_OPEN = "url => { history.pushState({}, '', '/' + url); dispatchEvent(new PopStateEvent('popstate')) }"
_DRAWN = """title => document.querySelector("h1")?.textContent == title
    && document.querySelector('[data-test-script-state="notRunning"]')"""
_ANSWERED = """() => ![...document.querySelectorAll(".notice")].some(notice => notice.textContent.endsWith("…"))"""


def fill(folder: Path, size: int) -> None:
    """A year of one project, whose checkout is this one. Each memory has two of its files, and none has vectors."""
    chance, files = random.Random(0), Git(str(ROOT), 60).names("ls-files", "-z")
    lines = [
        line for page in (ROOT / "docs").glob("*.md") for line in page.read_text("utf-8").split("\n") if line.strip()
    ]
    project = find_project(ROOT).name

    def memory(number: int, text: str) -> Memory:
        kind, at = _KINDS[number % len(_KINDS)], now() - timedelta(days=365) * (1 - number / size)
        session = f"s{number // _SESSION_LENGTH}" if kind == "episode" else None
        times = dict.fromkeys(("occurred_at", "created_at", "updated_at"), at)
        labels = {"kind": kind, "role": role_of(kind), "session": session, "files": tuple(chance.sample(files, 2))}
        return Memory(id=number + 1, text=text, project=project, **labels, **times)

    new = [memory(number, text) for number, (text, _) in enumerate(islice(splicing.spliced(lines, 0), size))]
    rivals = islice(pairwise(one for one in new if one.role == "note"), 0, None, _NOTES_PER_RIVAL)
    same = {"kind": "follows", "origin": "text", "weight": EVIDENT, "touched_at": now()}
    told = [
        Recall(project=project, session=one.session, at=one.occurred_at, moment="prompt", tokens=tokens)
        for one in new[-size // 4 :]
        if one.session and (tokens := dict.fromkeys(chance.sample(range(1, size), 5), 50))
    ]
    with App(load_settings(settings_in(folder))) as app, app.context.write() as tx:
        for batch in batched(new, _BATCH):
            indexing.attach_many(tx, [(one, indexing.passages_of(one.text)) for one in memories.insert_many(tx, batch)])
        graph.put_edges(tx, [Edge(source_id=old.id, target_id=one.id, reason=old.text, **same) for old, one in rivals])
        recalls.add(tx, told, range(size))


@contextmanager
def opened(browser: Browser, settings: Mapping[str, str]) -> Iterator[Page]:
    with reserved_port() as port, reserved_port() as server_port:
        command = [sys.executable, "-m", "streamlit", "run", str(ROOT / "dashboard.py"), "--server.port", str(port)]
        environ = environment({"MEMORY_MCP_PORT": str(server_port), **settings})
        with subprocess.Popen(command, env=environ, stdout=subprocess.DEVNULL) as process:
            try:
                wait_for(Server(port).health)
                tab = browser.new_page()
                tab.set_default_timeout(600_000)
                tab.goto(f"http://127.0.0.1:{port}/insights")
                tab.wait_for_function(_DRAWN, arg="Insights")
                # A store that cannot be read would make every page quick.
                if problems := tab.locator(".notice.bad").all_inner_texts():
                    raise SystemExit(problems[0])
                yield tab
            finally:
                process.kill()


def visit(tab: Page, url: str) -> tuple[float, float]:
    """Seconds until the page is drawn, and until its background results have arrived too."""
    started = time.perf_counter()
    tab.evaluate(_OPEN, url)
    tab.wait_for_function(_DRAWN, arg=url.partition("?")[0].capitalize() or "Overview")
    drawn = time.perf_counter() - started
    tab.wait_for_function(_ANSWERED)
    if tab.locator('[data-testid="stException"]').count():
        raise SystemExit(f"/{url} failed: {tab.get_by_test_id('stException').inner_text()}")
    return drawn, time.perf_counter() - started


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000, 100_000], metavar="N")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the stores here, and use them again")


def run(options: argparse.Namespace) -> None:
    times = defaultdict(list)
    with ExitStack() as stack:
        root = stack.enter_context(scratch_folder(options.keep))
        os.environ["XDG_STATE_HOME"] = str(root)
        for size in options.sizes:
            if not (root / str(size)).exists():
                fill(root / str(size), size)
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        settings = {size: settings_in(root / str(size)) | {"XDG_STATE_HOME": str(root)} for size in options.sizes}
        tabs = {size: stack.enter_context(opened(browser, own)) for size, own in settings.items()}
        for url in PAGES * (1 + options.rounds):
            for size, tab in tabs.items():
                times[url, size].append(visit(tab, url))
    rows = {
        f"/{url}": {f"{size:,}": median(drawn for drawn, _ in times[url, size][1:]) for size in tabs}
        | {f"{size:,}, first and complete": times[url, size][0][1] for size in tabs}
        for url in PAGES
    }
    print_table("Seconds", rows, digits=2)
