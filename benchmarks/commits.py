"""Make a data set of real tasks from any git history.

A commit that cites an earlier commit's hash is a task, and the cited commit is what a search should find. The sentence
with the citation is removed, since it often quotes the cited title.
"""

import argparse
import json
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

_HASH = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,40}\b")
_TRAILER = re.compile(r"^(?:[A-Z][\w-]+: .*|(?:Closes|Fixes) #\d+.*)$", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")
# The first commits only serve as history, so that every task has some to search.
_WARM_UP = 0.3


def build(repository: str, count: int) -> dict[str, list[dict[str, object]]]:
    options = ("--no-merges", "--no-renames", "--name-only", f"-{count}", "--format=%x1e%H%x1f%ct%x1f%B%x1f")
    log = subprocess.check_output(["git", "-C", repository, "log", *options], encoding="utf-8", errors="replace")
    commits = sorted((entry.split("\x1f") for entry in log.split("\x1e")[1:]), key=lambda commit: int(commit[1]))
    memories, questions, times = [], [], {}
    for number, (commit, seconds, message, names) in enumerate(commits):
        key, text, files = commit[:7], _without_citations(message), names.split()
        earlier = (cited[:7] for cited in _HASH.findall(message))
        evidence = sorted({cited for cited in earlier if times.get(cited, int(seconds)) < int(seconds) - 1})
        if not text:
            continue
        if evidence and number > _WARM_UP * len(commits) and not message.startswith("Revert"):
            task = {"short": text.partition("\n")[0], "question": text[:600], "files": files[:3]}
            questions.append(task | {"until": _iso(int(seconds) - 1), "evidence": evidence})
        memories.append({"key": key, "text": text[:1500], "files": files[:20], "occurred_at": _iso(int(seconds))})
        times[key] = int(seconds)
    return {"memories": memories, "questions": questions}


def _without_citations(message: str) -> str:
    paragraphs = (" ".join(paragraph.split()) for paragraph in _TRAILER.sub("", message).split("\n\n"))
    kept = (" ".join(s for s in _SENTENCE_END.split(paragraph) if not _HASH.search(s)) for paragraph in paragraphs)
    return "\n\n".join(filter(None, kept))


def _iso(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repository")
    parser.add_argument("out", type=Path)
    parser.add_argument("--commits", type=int, default=2500)


def run(options: argparse.Namespace) -> None:
    data = {"name": f"commits-{options.out.stem}"} | build(options.repository, options.commits)
    options.out.write_text(json.dumps(data))
    print(f"{len(data['memories']):,} commits, {len(data['questions'])} tasks")
