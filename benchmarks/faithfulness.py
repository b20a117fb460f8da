"""How much of what users said reaches an episode, and how many of the recorded fixes are true, on real sessions.

Each argument is the git directory of a repository that publishes its agents' transcripts: as `full.jsonl` on the branch
`entire/checkpoints/v1`, or as Gemini CLI's `session-*.json`. What the user said is found here by rules of its own, so
that a fault in the product's readers counts as a loss.
"""

import argparse
import hashlib
import json
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from agent_memory.capture.cursors import Cursor
from agent_memory.capture.fixes import FailedCommand, failures_of
from agent_memory.capture.reading import Reading
from agent_memory.capture.turns import new_turns
from agent_memory.clients import CLIENTS
from agent_memory.clients.base import text_of
from agent_memory.clients.transcript import records_of
from agent_memory.clients.turns import Action, Command, Turn
from agent_memory.memory.sessions.capture import TurnBatch
from agent_memory.schemas.sessions import CapturedTurn
from agent_memory.store.queries import activity
from agent_memory.text.episodes import parse_episode
from agent_memory.text.errors import error_lines, is_footer
from agent_memory.text.secrets import redact_captured
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import opened, scratch_folder

_BRANCH = "entire/checkpoints/v1"
# Model-labelled: for the hash of each sampled pair, whether the recorded fix is what got past the failure.
_LABELS = Path(__file__).parent / "data" / "fixes.json"
_SAMPLE = 100
# A text counts as kept if its start is in an episode, as long ones are cut by design.
_START_CHARS = 60
_BY_THE_CLIENT = re.compile(
    r"<(?:task-notif|agent-notif|local-command|command-|bash-|teammate-|ci-monitor)|\[Request interrupted|System: "
    r"|Tool loaded\.$|The user wants to clarify|This session is being continued|/[\w:-]+$|\{.task_id"
)
_CONTEXT = re.compile(r"(?s)<(system-reminder|ide_\w+)>.*?</\1>|\A#.*## My request for Codex:|--- Content from ref.*")
Json = dict[str, Any]


@dataclass(frozen=True)
class Pair:
    failure: FailedCommand
    # From the failure to the end of the turn that fixed it.
    actions: list[Action]
    key: str


def transcripts(repository: Path, folder: Path) -> list[tuple[str, Path]]:
    """The longest copy of each session with its client's name, the earliest first."""

    def git(*words: str) -> bytes:
        return subprocess.run(["git", f"--git-dir={repository}", *words], capture_output=True, check=False).stdout

    listing = git("ls-tree", "-r", "-l", _BRANCH) or git("ls-tree", "-r", "-l", "HEAD")
    # A blob that the copy lacks has no size.
    rows = [row for line in listing.decode().splitlines() if (row := line.split(None, 4))[3].isdigit()]
    rows.sort(key=lambda row: int(row[3]))
    found = {}
    for _, _, blob, _, name in rows:
        if not re.search(r"/(?:full\.jsonl|session-[^/]*\.json)$", name):
            continue
        content = git("cat-file", "blob", blob)
        marks = {"codex": b'"session_meta"', "gemini": b'"projectHash"', "claude": b'"parentUuid"'}
        client = next(
            (client for client, mark in marks.items() if mark in content[: 10**6 if client == "claude" else 300]), None
        )
        session = (
            re.findall(rb'"(?:sessionId)": ?"([\w-]+)"', content)[-1:] or re.findall(rb'"id": ?"([\w-]+)"', content)[:1]
        )
        if client and session and (start := re.search(rb'"timestamp": ?"([^"]+)"', content)):
            path = folder / f"{session[0].decode()}{'.json' if client == 'gemini' else '.jsonl'}"
            path.write_bytes(content)
            found[path] = start[1], client, path
    return [(client, path) for _, client, path in sorted(found.values())]


def said_in(line: Json) -> Iterator[tuple[str, str]]:
    """Each text of the user's, with its kind."""
    event = line.get("payload") or {}
    if event.get("type") == "user_message":
        yield "prompts", event["message"]
    elif (event.get("item") or {}).get("type") == "UserMessage":
        yield "prompts", text_of(event["item"]["content"])
    elif line.get("operation") == "enqueue":
        yield "prompts", text_of(line.get("content"))
    elif line.get("type") == "user" and not any(map(line.get, ("isMeta", "isSidechain", "isCompactSummary"))):
        content = line.get("message", line).get("content")
        text = text_of(content)
        arguments = re.search(r"(?s)<command-args>(.*)</command-args>", text)
        yield "prompts", arguments[1] if arguments and text.startswith("<command-message>") else text
        for block in content if isinstance(content, list) else ():
            if block.get("is_error"):
                yield "refusals", text_of(block["content"]).partition("user said:\n")[2].partition("\n\nNote: ")[0]
        if isinstance(details := line.get("toolUseResult"), dict):
            yield from (("answers", str(answer)) for answer in details.get("answers", {}).values())


def bare(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def users_words(path: Path, seen: set[str]) -> Iterator[tuple[str, str, str]]:
    """Each with its session and its kind, and redacted. What a fork copied, or was queued or resent, counts once."""
    found, queued = [], []
    for number, line in enumerate(records_of(str(path))):
        if (key := line.get("uuid") or line.get("timestamp", "") + str(line.get("content", number))) not in seen:
            seen.add(key)
            for kind, whole in said_in(line):
                if bare(text := _CONTEXT.sub("", whole).strip()) and not _BY_THE_CLIENT.match(text):
                    (queued if "operation" in line else found).append(
                        (line.get("sessionId", path.stem), kind, redact_captured(text).text)
                    )
    yield from (one for one, _ in groupby(found))
    # A queued text may be delivered joined to another, and a slash command is counted by its arguments.
    delivered = " ".join(bare(text) for *_, text in found)
    yield from (one for one in dict.fromkeys(queued) if bare(re.sub(r"^/\S+", "", one[2])) not in delivered)


def measure(repository: Path, folder: Path, pairs: dict[str, Pair], misses: bool) -> dict[str, float]:
    counts: Counter[str] = Counter()
    said, seen = list[tuple[str, str, str]](), set[str]()
    with opened(folder) as ctx:
        for client, path in transcripts(repository, folder):
            counts["sessions"] += 1
            captured = new_turns(Cursor(client=client, path=str(path)), lambda file: Path(file).name)
            with ctx.write() as tx:
                batch = TurnBatch("benchmark", None)
                batch.add(tx, list(map(CapturedTurn.parse, captured)))
                batch.commit(tx)
            reading = Reading(CLIENTS[client], str(path), "")
            turns = [*reading.ended_turns(), reading.last_turn]
            pairs |= {pair.key: pair for turn in turns for pair in pairs_in(turn)}
            said += users_words(path, seen)
        with ctx.read() as tx:
            memories = activity.newest(tx, "benchmark", 10**6)
    episodes = [parse_episode(memory.text) for memory in memories]
    stored: dict[str | None, str] = defaultdict(str)
    for memory, episode in zip(memories, episodes, strict=True):
        stored[memory.session] += " ".join(["", *(bare(exchange.prompt) for exchange in episode.exchanges)])
    # What is found is struck out, so that each "yes" must be there by itself.
    for session, kind, text in sorted(said, key=lambda one: -len(one[2])):
        found = next((part for part in (bare(text), bare(text)[:_START_CHARS]) if part in stored[session]), "")
        stored[session] = stored[session].replace(found, " ", 1)
        counts.update({kind: 1, f"{kind} kept": bool(found), "whole": found == bare(text)})
        if misses and not found:
            print(f"Lost, of {kind} in {session}: {text[:200]!r}")
    errors = [failure.error for episode in episodes for failure in episode.failures]
    kinds = ("prompts", "refusals", "answers")
    return {
        **{name: counts[name] for name in ("sessions", *(name for kind in kinds for name in (kind, f"{kind} kept")))},
        "share kept": sum(counts[f"{kind} kept"] for kind in kinds) / len(said),
        "share uncut": counts["whole"] / len(said),
        "failures": len(errors),
        "with no cause": sum(is_footer(error.partition("\n")[0]) for error in errors),
        "with a fix": sum(bool(failure.worked) for episode in episodes for failure in episode.failures),
    }


def pairs_in(turn: Turn) -> Iterator[Pair]:
    earlier = turn.previous.actions if turn.previous else []
    actions = [*earlier, *turn.actions]
    for failure in failures_of(turn, earlier):
        if failure.worked:
            content = [
                failure.command.line,
                failure.command.output,
                [one.line for one in failure.worked],
                failure.edited,
            ]
            start = next(index for index, action in enumerate(actions) if action is failure.command)
            yield Pair(failure, actions[start + 1 :], hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12])


def show(pair: Pair) -> None:
    """What a labeller needs: the failure, the recorded fix, and all that happened in between."""

    def brief(text: str, chars: int) -> str:
        return " ".join(text.split())[:chars]

    failure, attempt = pair.failure, pair.failure.worked[-1]
    print(f"\n{pair.key} Failed: {brief(failure.command.line, 300)}")
    print(f"  Error: {brief(' | '.join(error_lines(failure.command.output)), 300)}")
    for action in pair.actions:
        if isinstance(action, Command):
            is_last = action is attempt or (
                action.output == attempt.output and attempt.line.endswith(f" {action.line}")
            )
            mark = "Worked:" if is_last or action in failure.worked else f"({action.exit_code})"
            print(f"  {mark} {brief(action.line, 300)}")
            if is_last:
                break
        else:
            mark = "Edited:" if action.path in failure.edited else "(edit)"
            print(f"  {mark} {Path(action.path).name}: {brief(action.added, 80)}")
    print(f"  Its output ends: {brief(attempt.output[-200:], 200)}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repositories", nargs="+", type=Path, metavar="GIT_DIR")
    parser.add_argument("--misses", action="store_true", help="print what was lost, and the pairs without a label")


def run(options: argparse.Namespace) -> None:
    rows, pairs = {}, dict[str, Pair]()
    for repository in options.repositories:
        with scratch_folder() as folder:
            rows[str(repository)] = measure(repository, folder, pairs, options.misses)
    print_table(
        "What reaches an episode",
        {name: {key: str(round(value, 3)) for key, value in row.items()} for name, row in rows.items()},
    )

    # Sorting by hash draws a sample that nobody chose, and that stays the same from run to run.
    labels, sample = json.loads(_LABELS.read_text()), sorted(pairs)[:_SAMPLE]
    for key in sample:
        if options.misses and key not in labels:
            show(pairs[key])
    known = [labels[key] for key in sample if key in labels]
    print(f"\nOf {len(sample)} fixes sampled from {len(pairs)}, {len(known)} are labelled, and {sum(known)} are true.")
