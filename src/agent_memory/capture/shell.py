"""What a command line does, in a POSIX shell or in PowerShell. It is only read, so a rough parse is enough."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile

from agent_memory.capture import powershell

_LINE_CHARS = 20_000
# A here-document or a here-string, which is often a file's content.
_INLINE_INPUT = re.compile(
    r"""(?<!<)<<-?[ \t]*['"\\]?(?P<end>[A-Za-z_]\w{0,40})['"]?(?P<rest>[^\n]{0,500})\n.*?(?:^\s{0,40}(?P=end)\r?$|\Z)
    | (?<![^\s=(,+])@(?P<quote>['"])[ \t]*\r?\n.*?(?:^(?P=quote)@|\Z)""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_TOKEN = re.compile(
    r"""(?P<ignored>\#[^\n]* | [\\`]\r?\n | \d?>&[\d-] | [\d&]?>>?[ \t]*(?:/dev/null|nul\b))
    | (?P<operator>&&|\|\||[|;\n])
    | (?P<redirection>[\d&]?>>?)
    | (?P<word>(?:'[^']*'?|"(?:[^"\\]|\\.)*"?|\$\([^()]*\)|\\[^\r\n]|[^\s|;&>'"()])+)""",
    re.DOTALL | re.VERBOSE,
)
_CONTINUATION = re.compile(r"\\\r?\n| `\r?\n")
_POWERSHELL_CONTINUATION = re.compile(r"`\r?\n|\r?\n(?=[ \t]*(?:\||(?:else|elseif|catch|finally)\b))")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# Words that stand before the program.
_PREFIX = re.compile(r"sudo|env|time|timeout|nohup|exec|xargs|if|then|else|elif|do|while|until|!|\{|\d+[sm]?")
_VERBOSITY = re.compile(r"-v+|-q|--(?:verbose|quiet|silent|debug|no-color|tb=\w+)|-count=1")
_CHANGES_FOLDER = ("cd", "pushd", "set-location", "push-location")
_SETS_VARIABLE = ("export", "source", ".", "unset", "set", "activate.ps1")
_POWERSHELLS = ("pwsh", "powershell")
# A failure of these is an answer, such as "no match", and their success fixes nothing.
_LOOKS = re.compile(
    r"""(?:ls|dir|cat|bat|type|head|tail|less|more|[ef]?grep|rg|ag|findstr|find|fd|wc|echo|printf|pwd|which|where|whoami
    |command|file|stat|tree|diff|cmp|sort|uniq|cut|tr|nl|awk|sed|jq|yq|xxd|od|column|base64|test|true|false|sleep|date
    |printenv|uname|ps|pgrep|lsof|ss|netstat|tasklist|du|df|readlink|realpath|basename|dirname|tee|popd|exit|wait
    |for|done|fi|\[\[?|\}|\$\(.*|pop-location|start-sleep|out-(?:string|null|host)|format-(?:table|list|wide|hex)
    |(?:get|select|where|foreach|test|measure|sort|group|tee|write|resolve|compare|convertfrom|convertto|join|split)-[a-z]+
    |new-object|import-csv
    |git\ (?:status|diff|log|show|blame|grep|ls-\w+|rev-\w+|cat-file|merge-base|describe|reflog|shortlog|check-ignore
        |for-each-ref|show-ref|(?:stash|worktree)\ (?:list|show)|(?:branch|remote|tag)(?=$|\ -(?:[avrl]|-[slc]))
        |remote\ get-url|config\ (?:\S+\ )?--(?:get|list)\S*)
    )(?:\ |$)""",
    re.VERBOSE,
)
_ASKS_A_FORGE = re.compile(r"(?:gh|glab) (?:\w+ (?:view|list|diff|checks|status)|search|api(?!.* (?:-X|--method)))\b")
_WRITES_IN_PLACE = re.compile(r"(?:sed|perl) (?:\S+ )?-\w*i|(?:set-content|add-content|out-file|patch|git apply)\b")
# Matched in quotes too, where `ssh`, `bash -c` and SQL clients take their commands.
_DISCARDS = re.compile(
    r"""(?<![\w.-])(?:rm|ri|rmdir|del|rd|erase|unlink|rimraf|shred|truncate|dd|mkfs\S*|dropdb|flush(?:all|db))(?:\s|$)
    | \b(?:remove|clear)-(?:item|content)\b(?!\s+env:) | \b(?:rmtree|rmsync|os\.remove|format-volume)\b | \]::delete\b
    | \bdrop\s+(?:table|database|schema|column|owned)\b | \bdelete\s+from\b | \bdropdatabase\b
    | \bgit\b[^\n;&|]{0,200}?\s(?:restore|stash\s+clear|read-tree|filter-\w+
        |checkout\s+(?:\S+\s+)?(?:--|\.|\S+\.[a-z]{1,4})(?![^\s'"])
        |(?:checkout|switch|push|branch|tag|worktree)\b[^\n;&|]{0,200}?\s(?:-[a-z]*f\b|(?-i:-[BCDM])\b|-d\b|[+:]\w))
    | \s--?(?:force\S*|hard|delete|abort|skip|ours|theirs|discard-changes|accept-data-loss|overwrite|mirror)(?![\w-])
    | \bdown\b[^\n;&|]{0,100}\s(?:-v|--volumes)\b""",
    re.IGNORECASE | re.VERBOSE,
)
# Programs name their destructive subcommands alike: `git clean`, `rails db:drop`, `docker volume prune`.
_DISCARDING_VERB = re.compile(
    r"(?:^|[:_-])(?:reset|clean|drop|delete|destroy|remove|purge|prune|wipe|flush|fresh|discard|rollback|downgrade)\b"
)


@dataclass(frozen=True, slots=True)
class Call:
    """One program in a command line, with its arguments."""

    words: tuple[str, ...]
    # Such as NAME=value, before the program.
    variables: tuple[str, ...] = ()
    # The operator that follows it.
    then: str = ""
    is_redirected: bool = False

    @property
    def program(self) -> str:
        return re.sub(r"\.(?:exe|cmd|bat)$", "", base_name(self.words[0]).lower()) if self.words else ""

    @property
    def arguments(self) -> tuple[str, ...]:
        """Without those that only change how much is printed, or where git runs."""
        arguments = self.words[1:]
        while self.program == "git" and arguments and arguments[0].startswith("-"):
            arguments = arguments[2 if arguments[0] in ("-C", "-c") else 1 :]
        return tuple(word for word in arguments if not _VERBOSITY.fullmatch(word))

    @property
    def text(self) -> str:
        return " ".join((self.program, *self.arguments))

    @property
    def changes_folder(self) -> bool:
        return self.program in _CHANGES_FOLDER

    @property
    def sets_variables(self) -> bool:
        return not self.words or self.program in _SETS_VARIABLE

    @property
    def writes_file(self) -> bool:
        is_printed = self.is_redirected and bool(_LOOKS.match(self.text))
        return is_printed or bool(_WRITES_IN_PLACE.match(self.text))

    @property
    def does_work(self) -> bool:
        """Whether it does more than look, or prepare the shell."""
        return self.writes_file or not (self.changes_folder or self.sets_variables or _LOOKS.match(self.text))


@lru_cache(maxsize=256)
def calls_in(line: str) -> tuple[Call, ...]:
    line = _without_inline_input(line[:_LINE_CHARS])
    calls = _powershell_calls(line) if powershell.is_powershell(line) else _posix_calls(line)
    return tuple(inner for call in calls for inner in _unwrapped(call))


def _powershell_calls(line: str) -> list[Call]:
    return [Call(tuple(one.words), (), one.then, one.is_redirected) for one in powershell.commands_in(line)]


def _unwrapped(call: Call) -> list[Call]:
    """The commands of `pwsh -Command "..."`, which is how a POSIX shell on Windows gets at them."""
    at = next((at for at, word in enumerate(call.words) if word.lower() in ("-c", "-command")), None)
    if call.program not in _POWERSHELLS or at is None:
        return [call]
    *calls, last = _powershell_calls(re.sub(r'\\([$"])', r"\1", " ".join(call.words[at + 1 :]))) or [call]
    return [*calls, replace(last, variables=call.variables, then=call.then)]


def _posix_calls(line: str) -> Iterator[Call]:
    words: list[str] = []
    variables: list[str] = []
    is_redirected = is_target = False
    for token in _TOKEN.finditer(f"{line}\n"):
        if token["redirection"]:
            is_redirected = is_target = True
        elif token["operator"]:
            if words or variables:
                yield Call(tuple(words), tuple(variables), token["operator"], is_redirected)
            words, variables, is_redirected = [], [], False
        elif word := token["word"]:
            if is_target:
                is_target = False
            elif not words and _ASSIGNMENT.match(word):
                variables.append(word)
            elif words or not _PREFIX.fullmatch(word):
                words.append(word.strip("'\""))
    # A quote that is never closed takes the last line break with it.
    if words:
        yield Call(tuple(words), tuple(variables))


def working_calls(line: str) -> list[Call]:
    return [call for call in calls_in(line) if call.does_work]


def only_looks(line: str) -> bool:
    return not working_calls(line)


def only_asks_a_forge(line: str) -> bool:
    """As `gh issue view` does. It only looks too, but can fail for a lasting reason."""
    return all(_ASKS_A_FORGE.match(call.text) for call in working_calls(line))


def first_folder(line: str) -> str:
    """The folder that it changes to before it does any work, or "."."""
    preparing = takewhile(lambda call: not call.does_work, calls_in(line))
    folder = next((call.words[-1] for call in reversed(list(preparing)) if call.changes_folder), ".")
    # Git Bash writes D:\shop as /d/shop.
    return re.sub(r"^/([A-Za-z])(?:/|$)", r"\1:/", folder) if os.name == "nt" else folder


def hides_exit_code(line: str) -> bool:
    """Whether a program in it can fail while the line exits with 0, as before `| tail` or `; echo done`."""
    calls = calls_in(line)
    first = next((index for index, call in enumerate(calls) if call.does_work), len(calls))
    return any(call.then != "&&" for call in calls[first:-1])


def discards_work(line: str) -> bool:
    """Whether it may delete files, changes, commits or data. A false alarm only costs a hint."""
    verbs = (word for call in working_calls(line) for word in call.words[1:5] if re.fullmatch(r"\w[\w:-]*", word))
    return bool(_DISCARDS.search(line[:_LINE_CHARS])) or any(map(_DISCARDING_VERB.search, verbs))


def on_one_line(line: str) -> str:
    """Without its here-documents and here-strings."""
    line = _without_inline_input(line)
    # In PowerShell, a backslash at the end of a line ends a path.
    breaks = _POWERSHELL_CONTINUATION if powershell.is_powershell(line) else _CONTINUATION
    lines = breaks.sub(" ", line).splitlines()
    parts = (" ".join(part.split()) for part in lines if part.strip() and not part.lstrip().startswith("#"))
    goes_on = ("&&", "|", ";", "{", "(", ",", " do", " then", " else")
    return " ".join(part if part.endswith(goes_on) else f"{part};" for part in parts).removesuffix(";")


def _without_inline_input(line: str) -> str:
    return _INLINE_INPUT.sub(lambda found: f"<<{found['end']}{found['rest']} …" if found["end"] else "@'…'@", line)


def base_name(word: str) -> str:
    return re.split(r"[/\\]", word.rstrip("/\\."))[-1] or word
