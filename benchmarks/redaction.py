"""How many generated secrets survive redaction, and how many texts without a secret it changes."""

import argparse
import json
import random
import re
import string
import subprocess
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_memory.clients import CLIENTS
from agent_memory.clients.turns import Turn, TurnLog
from agent_memory.text.secrets import redact, redact_captured
from benchmarks.support.scores import print_table

FORMS = Path(__file__).parent / "data" / "redaction-forms.txt"
ORDINARY = Path(__file__).parent / "data" / "redaction-ordinary.txt"
CAPTURED_FORMS = Path(__file__).parent / "data" / "redaction-captured-forms.txt"
CAPTURED_ORDINARY = Path(__file__).parent / "data" / "redaction-captured-ordinary.txt"
# Where repositories that use Entire publish their agents' transcripts.
SESSIONS_BRANCH = "refs/heads/entire/checkpoints/v1"
MOST_MISSED = 1 / 1000
# A secret counts as missed if a piece of this length survives.
PIECE = 6

Generator = Callable[[random.Random], str]
ALPHANUMERIC = string.ascii_letters + string.digits
WORDS = re.findall(
    r"\w+",
    "amber anchor autumn badger basket candle copper dragon falcon forest garden harbor hunter island jungle kitten "
    "lemon marble monkey orange pepper planet purple rabbit river rocket shadow silver summer tiger violet winter",
)


def drawn(alphabet: str, *lengths: int) -> Generator:
    return lambda rng: "".join(rng.choices(alphabet, k=rng.choice(lengths)))


def human(rng: random.Random) -> str:
    """As people make them: Tiger2019!, silverRocket42, H4rb0r#77, lemon381."""
    first, second = rng.sample(WORDS, 2)
    number, symbol = rng.choice((rng.randrange(10, 1000), rng.randrange(1970, 2030))), rng.choice("!@#$%&*?")
    return rng.choice(
        (
            f"{first.title()}{number}{symbol}",
            f"{first.title()}{symbol}{number}",
            f"{first}{second.title()}{number}",
            f"{first.title()}{rng.choice('-_')}{second.title()}{number}",
            f"{first.title().translate(str.maketrans('aeio', '4310'))}{symbol}{number}",
            f"{first}{number}",
        )
    )


KEYS: dict[str, Generator] = {
    "lower case and digits": drawn(string.ascii_lowercase + string.digits, 16, 24, 32),
    "capitals and digits": drawn(string.ascii_uppercase + string.digits, 20, 32),
    "letters": drawn(string.ascii_letters, 16, 24, 40),
    "letters and digits": drawn(ALPHANUMERIC, 16, 24, 32, 64),
    "base64": drawn(ALPHANUMERIC + "+/", 24, 40, 88),
    "URL-safe base64": drawn(ALPHANUMERIC + "-_", 22, 43),
}
HEX: dict[str, Generator] = {
    "hexadecimal": drawn("0123456789abcdef", 32, 40, 64),
    "UUID": lambda rng: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
}
PASSWORDS: dict[str, Generator] = {
    "short, letters and digits": drawn(ALPHANUMERIC, 10, 12),
    "lower case": drawn(string.ascii_lowercase, 16, 20),
    "with symbols": drawn(ALPHANUMERIC + "!@#$%^&*", 12, 16, 20),
    "human": human,
}
# By the heading that a form stands under.
GENERATORS: dict[str, dict[str, Generator]] = {
    "password": KEYS | HEX | PASSWORDS,
    "password with any punctuation": {"any punctuation": drawn(ALPHANUMERIC + string.punctuation, 16, 24, 32)},
    "passphrase": {"passphrase": lambda rng: rng.choice(" -").join(rng.sample(WORDS, rng.randint(3, 6)))},
    "seed phrase": {"seed phrase": lambda rng: " ".join(rng.sample(WORDS, rng.choice((12, 24))))},
    "key": KEYS | HEX,
    "key that is no hash": KEYS,
    # Without a name, UUIDs and 40 hexadecimal digits are kept on purpose.
    "captured key": KEYS | {"hexadecimal": drawn("0123456789abcdef", 32, 64)},
    "captured password": PASSWORDS,
}


@dataclass(frozen=True)
class Case:
    form: str
    alphabet: str
    secret: str

    @property
    def text(self) -> str:
        return self.form.replace("§", self.secret)

    def survives_in(self, redacted: str) -> bool:
        pieces = (self.secret[at : at + PIECE] for at in range(len(self.secret) - PIECE + 1))
        return any(piece in redacted and piece not in self.form for piece in pieces)


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line with the `[[heading]]` above it. In a line, ¶ is a line break and § the secret."""
    heading = ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("[["):
            heading = line.strip("[]")
        elif line and heading:
            yield heading, line.replace("¶", "\n")


def generate(each: int, seed: int, forms: Path = FORMS) -> Iterator[Case]:
    rng = random.Random(seed)
    for heading, form in read_lines(forms):
        generators = list(GENERATORS[heading].items())
        for number in range(each):
            alphabet, generator = generators[number % len(generators)]
            yield Case(form, alphabet, generator(rng))


def read_texts(path: Path) -> list[str]:
    """Every string of a JSON file, or the paragraphs of any other."""
    content = path.read_text(encoding="utf-8")
    return list(_strings(json.loads(content))) if path.suffix == ".json" else content.split("\n\n")


def _strings(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _strings(item)


def as_note(line: str) -> str:
    return redact(line).text


def as_captured(line: str) -> str:
    """What stands before ⇒ is the agent's previous answer."""
    asked, arrow, text = line.rpartition("⇒")
    return asked + arrow + redact_captured(text, asked=asked).text


def git(git_dir: Path, *arguments: str) -> str:
    done = subprocess.run(["git", f"--git-dir={git_dir}", *arguments], capture_output=True, check=True)
    return done.stdout.decode(errors="replace")


def read_turns(transcript: str) -> list[Turn]:
    records = []
    for line in transcript.split("\n"):
        with suppress(ValueError):
            records.append(json.loads(line))
    if not records:
        return []
    log = TurnLog("", "", None)
    read = CLIENTS["codex" if records[0].get("type") == "session_meta" else "claude"].reader(log, records[0])
    for record in records:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            read(record)
    return [*log.ended, log.turn]


def read_sessions(git_dir: Path) -> dict[str, list[str]]:
    """The distinct texts that capture reads in a repository's published sessions, and its last commit messages."""
    files = (row.split(None, 3) for row in git(git_dir, "ls-tree", "-r", "-l", SESSIONS_BRANCH).splitlines())
    # A partial copy lists the files that it lacks without a size.
    blobs = {blob for _, _, blob, rest in files if rest[0].isdigit() and rest.endswith("/full.jsonl")}
    texts: defaultdict[str, set[str]] = defaultdict(set)
    for blob in blobs:
        asked = ""
        for turn in read_turns(git(git_dir, "cat-file", "blob", blob)):
            texts["prompts"].update(f"{asked}⇒{prompt}" for prompt in turn.prompts)
            texts["answers"].add(asked := turn.answer)
            texts["commands"].update(command.line for command in turn.commands)
            texts["errors"].update(command.output or "" for command in turn.commands)
            texts["paths and branches"].update([*turn.files, turn.branch or ""])
    texts["commit messages"].update(git(git_dir, "log", "-2000", "--format=%B%x00").split("\0"))
    return {name: sorted(filter(str.strip, found)) for name, found in texts.items()}


def report_misses(cases: Sequence[Case], clean: Callable[[str], str]) -> float:
    missed = [case for case in cases if case.survives_in(clean(case.text))]
    for title, group in (("form", lambda case: repr(case.form)), ("alphabet", lambda case: case.alphabet)):
        tried, misses = Counter(map(group, cases)), Counter(map(group, missed))
        shown = misses if title == "form" else tried
        rows = {name.replace("|", "\\|"): {"missed": misses[name], "of": tried[name]} for name in shown}
        print_table(f"Missed, by {title}", rows, digits=0)
    forms = len({case.form for case in cases})
    rate = len(missed) / len(cases)
    print(f"\nMissed {len(missed):,} of {len(cases):,} in {forms} forms: {rate * 1000:.2f} in 1,000.")
    print("A form that is not listed had no miss.")
    return rate


def report_changes(sets: dict[str, list[str]], clean: Callable[[str], str], show: bool) -> int:
    rows: dict[str, dict[str, float]] = {}
    for name, texts in sets.items():
        started = time.process_time()
        changed = [(text, cleaned) for text in texts if (cleaned := clean(text)) != text]
        speed = sum(map(len, texts)) / 1e3 / max(time.process_time() - started, 1e-6)
        rows[name] = {"changed": len(changed), "of": len(texts), "characters a millisecond": speed}
        for text, cleaned in changed if show else ():
            for before, after in zip(text.split("\n"), cleaned.split("\n"), strict=True):
                if before != after:
                    start = max(0, after.find("[REDACTED:") - 40)
                    print(f"{name}: {before[start : start + 120]!a}")
    print_table("Texts that should hold no secret", rows, digits=0)
    return int(sum(row["changed"] for row in rows.values()))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="JSON or text that holds no secret")
    parser.add_argument("--captured", action="store_true", help="measure the rules for captured text")
    parser.add_argument("--sessions", nargs="*", type=Path, default=[], metavar="GIT_DIR", help="published sessions")
    parser.add_argument("--show", action="store_true", help="print each changed line as it was")
    parser.add_argument("--each", type=int, default=240, help="secrets for each form")
    parser.add_argument("--seed", type=int, default=1)


def run(options: argparse.Namespace) -> list[str]:
    if options.sessions and not options.captured:
        return ["--sessions needs --captured."]
    clean, forms, ordinary = (
        (as_captured, CAPTURED_FORMS, CAPTURED_ORDINARY) if options.captured else (as_note, FORMS, ORDINARY)
    )
    rate = report_misses(list(generate(options.each, options.seed, forms)), clean)
    sets = {ordinary.name: [line for _, line in read_lines(ordinary)]}
    sets |= {str(path): read_texts(path) for path in options.files}
    for git_dir in options.sessions:
        sets |= {f"{git_dir}: {name}": texts for name, texts in read_sessions(git_dir).items()}
    changed = report_changes(sets, clean, options.show)
    broken = {"Too many secrets were missed.": rate > MOST_MISSED, "Text without a secret was changed.": changed}
    # Only the forms that the rules were tuned on have a target.
    return [failure for failure, is_so in broken.items() if is_so and not options.captured]
