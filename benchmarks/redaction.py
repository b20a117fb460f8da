"""How many generated secrets survive redaction, and how many texts without a secret it changes."""

import argparse
import json
import random
import re
import string
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_memory.text.secrets import redact
from benchmarks.support.scores import print_table

FORMS = Path(__file__).parent / "data" / "redaction-forms.txt"
ORDINARY = Path(__file__).parent / "data" / "redaction-ordinary.txt"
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
    "key": KEYS | HEX,
    "key that is no hash": KEYS,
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


def report_misses(cases: Sequence[Case]) -> float:
    missed = [case for case in cases if case.survives_in(redact(case.text).text)]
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


def report_changes(sets: dict[str, list[str]]) -> int:
    rows: dict[str, dict[str, float]] = {}
    for name, texts in sets.items():
        started = time.process_time()
        changed = sum(redact(text).text != text for text in texts)
        speed = sum(map(len, texts)) / 1e3 / max(time.process_time() - started, 1e-6)
        rows[name] = {"changed": changed, "of": len(texts), "characters a millisecond": speed}
    print_table("Texts without a secret", rows, digits=0)
    return int(sum(row["changed"] for row in rows.values()))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="JSON or text that holds no secret")
    parser.add_argument("--each", type=int, default=240, help="secrets for each form")
    parser.add_argument("--seed", type=int, default=1)


def run(options: argparse.Namespace) -> list[str]:
    rate = report_misses(list(generate(options.each, options.seed)))
    sets = {ORDINARY.name: [line for _, line in read_lines(ORDINARY)]}
    changed = report_changes(sets | {str(path): read_texts(path) for path in options.files})
    broken = {"Too many secrets were missed.": rate > MOST_MISSED, "Text without a secret was changed.": changed}
    return [failure for failure, is_so in broken.items() if is_so]
