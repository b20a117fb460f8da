"""Finding what failed in a command's output, and telling whether two errors are the same."""

import re
from functools import lru_cache
from itertools import takewhile

from agent_memory.text.output import ESCAPES, LINE_CHARS, TIME, is_error, without_frames

_MORE_LINES, _NEAR_LINES = 2, 8
_SUMMARY_CHARS = 1000
# An error is at the start or at the end of a long output.
_END_CHARS = 20_000
# A compiler's or a linter's complaint about a place in a file.
_DIAGNOSTIC = re.compile(
    r"(?:\S+: )?\S+\.\w+(?::\d+:\d+\b|:\d+ error |:\d+: (?:error|fatal)|\(\d+,\d+\): )|\s+\d+:\d+\s+error\s"
)
_FAILED_TEST = re.compile(
    r"\s*(?:--- FAIL: |FAIL(?:ED)?:? +\S|\(fail\) |not ok \d|[✗✕×] |● .* › |test \S+ \.\.\. FAILED)"
)
_COUNTED_FAILURES = re.compile(
    r"(?i)\W*(?:(?:found|tests?:?|test files|summary:) +)?(?:\d+ \w+[,|] +)*"
    r"[1-9]\d* (?:fail\w*|errors?|issues?|problems?)\b"
)
_STATED = re.compile(
    r"""\W{0,4}(?:[\w.\[\]-]+:?\ {1,2})?
        (?:(?:[\w.]*(?:Error|Exception)|(?i:error|fatal|panic))(?:\ ?\[\w+\]|\ [A-Z]+\d+)?:
        |(?:ERROR|FATAL|ERR!)\W?)\s+\S
    | E\ \ +\S | [A-Z]{1,4}\d{3,4}\ \S | npm\ error\ | CONFLICT\ \(
    | thread\ .*\ panicked | \ !\ \[(?:remote\ )?rejected\]
    | .*:\ (?i:command\ not\ found|no\ such\ file|permission\ denied|unbound\ variable|syntax\ error)
    | .*\ (?:is\ not\ recognized\ as|cannot\ be\ loaded\ because)\ | [A-Z][a-z]+-[A-Z]\w+\ ?:\ [A-Z] | Write-Error:\ \S
    | (?:Invalid(?:Operation|Argument|Data)|OperationStopped|ObjectNotFound|ResourceUnavailable):\ \S""",
    re.VERBOSE,
)
# Warnings, advice, progress, tests that passed, and a runner's echo of its command.
_ASIDE = re.compile(
    r"""(?i:\W*(?:npm\ )?(?:warn|hint:|note:|help:)|\S+\ +warning\b)
    | (?:Try|Run|See|Use|For\ more)\b | .*\.\.\.$ | \s*(?:\(pass\)|[✓✔]|ok\s|---\ PASS|===\ ) | (?:\S+\ )?[$>]\ """,
    re.VERBOSE,
)
# A program that refuses a word of its command line will refuse it the next time too.
REFUSAL = re.compile(
    r"(?i)\b(?:(?:unknown|unrecogni[sz]ed|illegal|invalid|unexpected|no such) (?:sub)?(?:option|argument|flag|command)"
    r"|is not a \w+ command|are ignored by|parameter cannot be found|is not a valid statement separator)"
)
_COMPLAINT = re.compile(r"(?i)\b(?:unknown|unrecogni[sz]ed|undefined|missing|must|requires?|required|not|no)\b")
_RUNNER_FAILED = re.compile(
    r"ELIFECYCLE|ERR_PNPM|^make.*: \*\*\* |BUILD FAIL|result: FAILED|Code style issues"
    r"|(?i:\bexit(?:ed with)? (?:code|status):? [1-9])"
)
_ALL_PASSED = re.compile(r"(?im)^\W*0 fail|^\W*(?:tests:? +)?\d+ (?:passed|passing)\b")
_LOGGED = re.compile(rf"^  |^\t|{TIME}")
_USAGE = re.compile(r"(?i)\s*usage\b")
# An error of PowerShell 7 in a script: its source, the line, a mark under the place, and the wrapped message.
_CONCISE_ERROR = re.compile(
    r"^(?P<source>[^\s:]+):.*\n\w+ \|\n +\d+ \|.*\n(?: +\| +~+ *\n)?(?P<message>(?: +\|.*\n)+)", re.MULTILINE
)
# One of Windows PowerShell. The message is wrapped, and a parser's comes after the place. Only the labels are never
# translated.
_CLASSIC_ERROR = re.compile(
    r"""^(?:(?P<source>\S[^\n]{0,200}?)\ :\ (?P<message>.*\n(?:(?!\S+\ :\ )[^\s+].*\n){0,5}?)
        | (?P<thrown>(?:\S.*\ \n){0,5}\S.*\n))??
    (?:\S.*:\d+\ \w+:\d+\n(?:\+.*\n){1,9}(?P<after>(?:[^\s+].*\n){0,5}?))?
    \ *\+\ CategoryInfo\ +:\ (?P<category>\w+).*\n(?:\ .*\n){0,3}?\ *\+\ FullyQualifiedErrorId\ :\ (?P<id>.*)\n""",
    re.MULTILINE | re.VERBOSE,
)
# What is left of either where the output was cut.
_POWERSHELL_DETAIL = re.compile(r"At .*(?:line:|:)\d+ char:\d+|.*:\d+ char:\d+$|\s*\+ |\s*Line \||\s*\d+ \||\s*\|\s*~")
# A line that has no other words only says that something failed, as a runner does at the end.
_GENERIC = re.compile(
    r"""\[[^\]]{0,60}\]|\S*[/\\]\S*|\d[\w.]*|\b(?:errors?|err|fatal|fail\w*|pass\w*|skipped|warnings?|suggestions?|issues?
    |problems?|found|total|tests?|suites?|files?|tasks?|commands?|scripts?|process|build|run|ran|exit\w*|code|status|non
    |zero|returned|finished|completed|result|make|npm|elifecycle|with|in|of|and|an?|the|to|was|were|some|emitted|while|running|check\w*)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_WRAPPER_FAILED = re.compile(
    r"(?i)\W*(?:error:? )?(?:script|command|recipe|task|process)\b.{0,200}\b(?:exit\w*|failed)\b.{0,40}\d\W*$"
    r"|.*(?:complete log of this run|could not compile|aborting due to|failed to push some refs)|(?:node\.js|bun) v\d"
    r"|npm (?:error|err!) (?:code|errno|syscall|path) |\* \w+: \d+$"
)
# What differs between two runs with one fault: folders, addresses, and numbers other than an error's own.
_INCIDENTAL = re.compile(
    r"(?i)((?:error|errno|status|code|http\S*)\W{1,3}\d+\b)|(?<![^\s'\"(])[^\s'\"(]*[/\\]|\b(?:0x)?[\da-f]*\d[\da-f]*(?:m?s)?\b"
)
_POSITION_OR_TIME = re.compile(
    rf"{TIME}|(?<![^\s'\"(])[^\s'\"(]*[/\\]|:\d+\b|\bline \d+|\(\d+,\d+\)|\b[\d.]+ ?m?s\b|\b0x[\da-f]+"
)
_NAME = re.compile(r"""(?<!\w)(?:'[^']+'|"[^"]+"|[`‘“][^`'’”]+[`'’”])|[^\s:'"(]*\w[/\\.]\w[^\s:,)]*""")
_PLACE = re.compile(r"(?<!\S)(?:\S*[/\\]\S*|\S+\.\w+[:(]\d\S*)")


@lru_cache(maxsize=64)
def error_lines(output: str) -> tuple[str, ...]:
    """The line that says what failed, and up to two more. A runner's footer is given only if there is nothing else."""
    lines = _lines(output)
    telling = [line for line in lines if not (is_footer(line) or _ASIDE.match(line))]
    stated = [line for line in telling if _states_an_error(line)]
    test = next(filter(_FAILED_TEST.match, stated), None)
    if test and not any(line.startswith("E ") for line in stated):
        # Tests that pass log errors too, so only a complaint next to the failed test counts. Pytest marks its own.
        at = telling.index(test)
        above = [line for line in telling[max(at - _NEAR_LINES, 0) : at] if line in stated][-1:]
        go_lines = [line for line in telling[max(at - 1, 0) : at + 2] if re.match(r" +\w+\.go:", line)][-1:]
        stated = [test, *(go_lines or above), *stated[stated.index(test) + 1 :]]
    # Without a stated error, a line that mentions one will do. But not one of a manual, or of a test's log.
    others = [] if reports_findings(output) else list(takewhile(lambda line: not _USAGE.match(line), telling))
    chosen = stated or list(filter(is_error, others)) or list(filter(_COMPLAINT.search, others)) or others[-1:]
    # As in "These paths are ignored:", where the next line says which.
    if len(chosen) == 1 and chosen[0].endswith(":") and chosen[0] in others:
        chosen = others[others.index(chosen[0]) :][:2]
    distinct: dict[str, str] = {}
    for line in chosen or list(filter(is_footer, lines))[-1:]:
        distinct.setdefault(signature(line), " ".join(line.split()))
        if len(distinct) > _MORE_LINES:
            break
    return tuple(distinct.values())


@lru_cache(maxsize=64)
def reports_findings(output: str) -> bool:
    """Whether a test, a compiler or a linter ran, and found fault with the code."""
    return any(
        (
            _DIAGNOSTIC.match(line)
            or _FAILED_TEST.match(line)
            or _COUNTED_FAILURES.match(line)
            or re.match(r"FAIL\b", line)
        )
        and not _ASIDE.match(line)
        for line in _lines(output)
    )


def reports_failure(output: str) -> bool:
    """For a command whose exit code is not known. A program may log an error, and still succeed."""
    stated = (
        line
        for line in _lines(output)
        if _RUNNER_FAILED.search(line) or (_STATED.match(line) and not _ASIDE.match(line))
    )
    errors = [line for line in stated if not _LOGGED.search(line)]
    if _ALL_PASSED.search(ESCAPES.sub("", output[-_SUMMARY_CHARS:])):
        errors = list(filter(_RUNNER_FAILED.search, errors))
    return reports_findings(output) or bool(errors)


def has_powershell_error(output: str) -> bool:
    text = _plain(output)
    return "+ FullyQualifiedErrorId" in text or (" |\n" in text and _CONCISE_ERROR.search(text) is not None)


def is_footer(line: str) -> bool:
    """Whether it says that something failed, but not what."""
    if _FAILED_TEST.match(line) and "::" in line:
        return False
    return bool(_WRAPPER_FAILED.match(line)) or not any(map(str.isalpha, _GENERIC.sub("", line)))


def signature(error_line: str) -> str:
    """The same for each time that one fault is met."""
    bare = _INCIDENTAL.sub(lambda found: found[1] or " ", re.sub(TIME, " ", error_line))
    return " ".join(re.findall(r"\w+", bare.casefold()))


def exact_signature(error_line: str) -> str:
    """Keeps the values in it. Only folders, line numbers, times and addresses may differ."""
    return " ".join(re.findall(r"\w+", _POSITION_OR_TIME.sub(" ", error_line)))


def split_names(error_line: str) -> tuple[str, list[str]]:
    """The signature of its wording alone, and that of each name in it: what is quoted, and paths."""
    return signature(_NAME.sub(" ", error_line)), [signature(name) for name in _NAME.findall(error_line)]


def without_places(error_line: str) -> str:
    """A note about a file does not explain every error in it."""
    return _PLACE.sub(" ", error_line)


def without_type(error_line: str) -> str:
    """People quote an error's message, and seldom its class or number."""
    return re.sub(r"(?i)^.{0,60}?(?:error|exception|fatal)[^:]{0,12}:|\[errno \d+\]", " ", error_line)


def _states_an_error(line: str) -> bool:
    return bool(_DIAGNOSTIC.match(line) or _FAILED_TEST.match(line) or _STATED.match(line))


def _lines(output: str) -> list[str]:
    text = _plain(output)
    if " |\n" in text:
        text = _CONCISE_ERROR.sub(
            lambda found: _one_line(found["source"], re.sub(r"(?m)^ +\|", "", found["message"])), text
        )
    if "+ FullyQualifiedErrorId" in text:
        text = _CLASSIC_ERROR.sub(_classic_error, text)
    lines = [line[:LINE_CHARS] for line in text.splitlines()]
    kept = (line for line in without_frames(lines) if not _POWERSHELL_DETAIL.match(line))
    return [line for line in kept if any(map(str.isalpha, line))]


def _classic_error(found: re.Match[str]) -> str:
    if found["id"].startswith("NativeCommandError"):
        # Only the first line that a program wrote to standard error, which need not be an error.
        return " ".join((found["message"] or "").split()) + "\n"
    if found["after"]:
        return (found["thrown"] or "") + _one_line(found["category"], found["after"])
    return _one_line(found["source"] or "Exception", found["message"] or found["thrown"] or found["id"])


def _one_line(source: str, message: str) -> str:
    """As PowerShell 7 writes a short error, and without its advice."""
    line = f"{source}: {' '.join(message.split()).partition(' Check the spelling of the name')[0]}"
    return f"{line}\n" if _STATED.match(line) else f"Exception: {line}\n"


def _plain(output: str) -> str:
    if len(output) > 2 * _END_CHARS:
        output = "\n".join((output[:_END_CHARS].rpartition("\n")[0], output[-_END_CHARS:].partition("\n")[2]))
    return "".join(f"{line[: 2 * LINE_CHARS]}\n" for line in ESCAPES.sub("", output).splitlines())
