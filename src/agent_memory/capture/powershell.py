"""Splitting a line of PowerShell into its commands, which may stand in assignments, expressions and script blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

# A client does not say which shell it ran. Without one of these outside quotes, both shells read a line alike.
_SYNTAX = re.compile(
    r"""(?:^|[;|({])[ \t]{0,40}(?:[A-Z][A-Za-z]+-[A-Z][A-Za-z]+(?![\w.:/-]) | (?:gci|gc|sls)\s
        | (?:get|set|select|where|foreach|out)-(?:object|string|null|location|content|childitem)\b
        | \$[\w:]+[ \t]*\+?=(?![=~]) | &[ \t] | \.{1,2}\\\w | foreach[ \t]*\( | <\#)
    | \|[ \t]*(?:[%?]|select|where|measure|ft|fl)(?!\S) | \$(?i:env:\w|null\b|lastexitcode) | \]::\w | @'' """,
    re.MULTILINE | re.VERBOSE,
)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|(?<!\S)#[^\n]*""")
# In a string, it may hold quotes of its own.
_SUBEXPRESSION = r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_TOKEN = re.compile(
    rf"""(?P<ignored><\#.*?(?:\#>|\Z) | \#[^\n]* | `\r?\n | [\d*]?>&\d | [\d*]?>>?[ \t]*(?i:\$null) | \n(?=[ \t]*\|))
    | (?P<operator>&&|\|\||[|;\n])
    | (?P<redirection>[\d*]?>>?)
    | (?P<opening>[$@]?\(|@?\{{)
    | (?P<closing>[)}}])
    | (?P<word>& | (?:'[^']*'? | "(?:`.|{_SUBEXPRESSION}|[^"])*"? | \$\{{[^{{}}]*\}} | `[^\r\n]
        | [^\s|;&>'"(){{}}`$@] | [$@](?![({{]))+)""",
    re.DOTALL | re.VERBOSE,
)
_ASSIGNMENT = re.compile(r"""((?:'[^']*'|"[^"]*"|[^='"])*?)[-+*/?]*=(.*)""", re.DOTALL)
_VALUE = re.compile(r"""[$@'"\[(,!+-]|\d+(?![\w.-]*[A-Za-z]{3})""")
_KEYWORD = re.compile(
    r"(?i)if|else|elseif|for|foreach|while|do|until|switch|default|try|catch|finally|trap|function|filter|param|begin"
    r"|process|end|break|continue|throw"
)
_CHANGES_A_FILE = re.compile(r"(?i)\[(?:system\.)?io\.(?:file|directory)\]::(?:write|append|create|copy|move|delete)")
_ALIASES = {
    "gci": "Get-ChildItem",
    "gc": "Get-Content",
    "gi": "Get-Item",
    "gl": "Get-Location",
    "gcm": "Get-Command",
    "gps": "Get-Process",
    "gm": "Get-Member",
    "sls": "Select-String",
    "select": "Select-Object",
    "%": "ForEach-Object",
    "?": "Where-Object",
    "measure": "Measure-Object",
    "group": "Group-Object",
    "ft": "Format-Table",
    "fl": "Format-List",
    "sl": "Set-Location",
    "ac": "Add-Content",
    "ni": "New-Item",
}
_GROUP, _QUOTES = "(…)", "'\""


@dataclass
class Statement:
    """One command of a pipeline, or one value."""

    words: list[str] = field(default_factory=list)
    # The operator that follows it.
    then: str = ";"
    is_redirected: bool = False
    # The variable that it is assigned to.
    target: str = ""
    is_in_hash_table: bool = False

    def add(self, word: str) -> None:
        is_value = self.is_in_hash_table or _VALUE.match(self.words[0] if self.words else word)
        if is_value and not self.target and (assigned := _ASSIGNMENT.fullmatch(word)):
            self.target, self.words = "".join((*self.words, assigned[1])), [assigned[2]] if assigned[2] else []
        elif (word.lower(), len(self.words)) == ("return", 0) or (is_value and word.lower() == "in"):
            self.words = []
        else:
            self.words.append(word)

    def commands(self) -> Iterator["Statement"]:
        """In the words that `shell` knows. A value by itself is printed."""
        first, *rest = self.words or [""]
        if self.target.lower().startswith("$env:"):
            yield self._with("export", f"{self.target[5:]}={' '.join(word.strip(_QUOTES) for word in self.words)}")
        elif first.lower() == "remove-item" and any(word.lower().startswith("env:") for word in rest):
            yield self._with("unset", *rest)
        elif first == "&" and rest and rest[0] != _GROUP:
            yield self._with(*rest)
        elif _CHANGES_A_FILE.match(first):
            yield self._with("Set-Content", *rest)
        elif _VALUE.match(first) or first == "&":
            yield from () if self.target and self.then != "|" else (self._with("Write-Output", *self.words),)
        elif first and not _KEYWORD.fullmatch(first):
            yield self._with(_ALIASES.get(first.lower(), first), *rest)

    def _with(self, *words: str) -> "Statement":
        return Statement([word.strip(_QUOTES) for word in words], self.then, self.is_redirected)


def is_powershell(line: str) -> bool:
    return _SYNTAX.search(_QUOTED.sub("''", line)) is not None


def commands_in(line: str) -> Iterator[Statement]:
    """What stands in brackets comes before the command that holds it. Here-strings must have been taken out."""
    current, outer, is_target = Statement(), list[Statement](), False
    for token in _TOKEN.finditer(line):
        if token["redirection"]:
            current.is_redirected = is_target = True
        elif token["opening"]:
            outer.append(current)
            current, is_target = Statement(is_in_hash_table=token["opening"] == "@{"), False
        elif token["operator"] or (token["closing"] and outer):
            current.then = token["operator"] or ";"
            # A value in brackets goes to the command around it.
            yield from (one for one in current.commands() if not outer or _is_more_than_a_value(one))
            current = Statement(is_in_hash_table=current.is_in_hash_table) if token["operator"] else outer.pop()
            current.words += [_GROUP] if token["closing"] else []
        elif token["word"] and not is_target:
            current.add(token["word"])
        elif token["word"]:
            is_target = False
    for unfinished in (current, *reversed(outer)):
        yield from unfinished.commands()


def _is_more_than_a_value(command: Statement) -> bool:
    return command.words[0] != "Write-Output" or command.is_redirected or command.then == "|"
