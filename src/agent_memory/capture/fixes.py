"""Telling, from the commands of one turn, what worked after one had failed."""

import re
from collections.abc import Sequence

from agent_memory.clients.turns import Command

# A failure of these is an answer, such as "no match", and their success mends nothing.
_LOOKS = re.compile(
    r"(?:ls|cat|head|tail|less|grep|egrep|rg|find|fd|wc|echo|printf|pwd|cd|which|type|command -v|file|stat|tree|diff"
    r"|sort|uniq|cut|tr|nl|awk|jq|test|true|sleep|env$|printenv|ps|du|df|sed -n|\[|git (?:status|diff|log|show|blame"
    r"|grep|ls-files|rev-parse|branch$))(?:\s|$)"
)
_WRITES_A_FILE = re.compile(r"(?<![\d&])>\s*(?!/dev/null|&)\S")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
# The share of a failed command's words that another must have, to be a new attempt at it.
_SAME_ATTEMPT = 0.5
_MAX_STEPS = 2


def failures_with_fixes(commands: Sequence[Command]) -> list[tuple[Command, list[Command]]]:
    """Each distinct failure with the commands that then worked. Those that were mended come first."""
    acting = [command for command in commands if not only_looks(command.line)]
    found: dict[tuple[str, str], tuple[Command, list[Command]]] = {}
    for index, failed in enumerate(acting):
        if failed.output is not None and (key := (failed.line, re.sub(r"\d+", "", failed.output))) not in found:
            found[key] = failed, _fix(failed, [later for later in acting[index + 1 :] if later.output is None])
    return sorted(found.values(), key=lambda pair: not pair[1])


def only_looks(line: str) -> bool:
    return all(map(_LOOKS.match, _parts(line))) and not _WRITES_A_FILE.search(_QUOTED.sub("", line))


def _fix(failed: Command, later: Sequence[Command]) -> list[Command]:
    """The attempt that succeeded, after what was run just before it."""
    own = _words(failed.line)
    # To run the same program on something else is no new attempt.
    program = set(failed.line.split()[:1]) if len(own) > 1 else None
    shared = (own & _words(command.line) for command in later)
    shares = [0 if words == program else len(words) / max(len(own), 1) for words in shared]
    if shares and max(shares) >= _SAME_ATTEMPT:
        return list(later[: shares.index(max(shares)) + 1][-1 - _MAX_STEPS :])
    # With no word in common, only a command that was tried at once, in its place, can be told to belong to it.
    instead = later and later[0].edits_before == failed.edits_before and not later[0].line.startswith("git ")
    return [later[0]] if instead else []


def _parts(line: str) -> list[str]:
    return [part.strip() for part in re.split(r"&&|\|\|?|;|\n", _QUOTED.sub("x", line)) if part.strip()]


def _words(line: str) -> set[str]:
    """Without a `cd` before the command, or a `| tail` after it."""
    parts = [part for part in _parts(line) if not _LOOKS.match(part)] or [line]
    return {word.rpartition("/")[2] for part in parts for word in part.split() if ">" not in word}
