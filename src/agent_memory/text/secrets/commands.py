"""Passwords that are recognised by position: after a short flag, or as an argument of a command, a call or SQL."""

import re
from collections.abc import Iterator
from functools import lru_cache

from agent_memory.text.secrets import values
from agent_memory.text.secrets.shapes import Shape, shape
from agent_memory.text.secrets.values import Secret

_USER = r"""["']?[^\s:%"']{0,100}"""
_FLAGS = r"(?: +-\S+)*"
# A program, and the part of its arguments just before the password. `names` handles long flags such as `--password`.
_PROGRAMS = (
    (r"(?:mysql|mariadb)[a-z-]*|7z[ar]?|(?:un)?rar", r" -p"),
    (r"sshpass", r"^ -p ?"),
    (r"login", r"^(?: [^\s-]\S*)?(?: -\S+(?: [^\s-]\S*)?)*? -p[ =]"),
    (r"mongo[a-z]*|rdesktop|twine|keytool", r" -p[ =]"),
    (r"sqlcmd|bcp|[io]sql|(?:un)?zip|ipmitool|mosquitto_[ps]ub", r" -P ?"),
    (r"(?:redis|valkey)-(?:cli|benchmark)", r" -a "),
    (r"ldap[a-z]+|security add-[a-z]+-password", r" -w ?"),
    (r"ssh-keygen", r" -[NP] "),
    (r"openssl", r" -k "),
    (r"snmp[a-z]+", r" -[AX] "),
    (r"curl", rf" (?:-[a-zA-Z]*[uU] ?|--(?:proxy-)?user[ =]){_USER}:"),
    (r"https?|xh", rf" -a {_USER}:"),
    (r"lftp", r" -u [\w.@-]+,"),
    (r"smbclient|rpcclient", rf" -U ?{_USER}%"),
    (r"sqlplus", r" \w+/(?=\S+@)"),
    (r"htpasswd", rf"^(?= -\w*b)(?: -\w{{0,4}}n\w*|{_FLAGS} [^\s-]\S*) [^\s-]\S* "),
    (r"rabbitmqctl (?:add_user|change_password)|net user|wpa_passphrase", r"^ \S+ "),
    (r"net use", r" /user:\S+ "),
    (r"mc alias set", r"^(?: \S+){3} "),
    (r"gh secret set", r" (?:-b|--body)[ =]"),
    (r"vault login|ConvertTo-SecureString", r"^(?: -String)? "),
)
_ANY_PROGRAM = re.compile(rf"[^\w.-](?:(?<=\\)n|)({'|'.join(program for program, _ in _PROGRAMS)})(?:\.exe)?(?= )")
# Arguments end at the next command, or where the surrounding sentence continues.
_ARGUMENTS = re.compile(r".*?(?= (?:\|\|?|&&?|;|and|then) |[;.,`] |\\n|(?<!\\)(?<!\\\r)\n|\Z)", re.DOTALL)
# For speed, only lines that contain one of these are searched for programs.
_COMMAND_MARKERS = (
    (" -", r"-(?<= -)(?:[a-zA-Z]|-user|-proxy|-body)"),
    *((name, name) for name in ("sqlplus ", "rabbitmqctl ", "net use", "wpa_passphrase ", "mc alias ", "vault login ")),
)

_USER_ARGUMENT = r"""["'][\w.@-]{1,60}["'], ?(?=["'])"""
_USER_IN_PROSE = (
    r"(?: for(?: \S{1,40}){1,4}?)?(?::\*{0,2}| is| are| with| as) `?[\w.@-]{2,60}(?:`? / |[:/](?!/|\d{1,5}\b))"
)
# Rules that need no program: a literal that every match contains, the password's minimum shape, and what precedes it.
_OTHER_POSITIONS = (
    # In any program, -p beside a user's name is a password unless it is a port.
    (" -", Shape.MIXED, r"-(?<= -)(?:[uU]|-user(?:name)?)[ =]\S{1,100} +-[pP][ =]"),
    ("IDENTIFIED ", Shape.WORD, r"IDENTIFIED (?:WITH \w{1,40} )?BY "),
    ("identified ", Shape.WORD, r"(?:user|exists|to) \S{1,100} identified (?:with \w{1,40} )?by (?=['\"])"),
    ("PASSWORD FOR ", Shape.WORD, r"PASSWORD FOR \S{1,100} ?= ?(?:PASSWORD\()?"),
    ("AUTH ", Shape.MIXED, r"AUTH(?<![\w-]AUTH) (?:[a-z]{2,30} )?(?=\S{6,200}+\r?(?:\n|$))"),
    ("chpasswd", Shape.WORD, r"""echo ["']?[\w.-]{1,40}:(?=\S{1,200} ?\| ?(?:sudo )?chpasswd)"""),
    ("echo ", Shape.WORD, r"echo (?:-n )?(?=\S{1,200} ?\| ?(?:sudo -S|[^\n|]{1,200}(?:-stdin|--with-token)))"),
    # A user name followed by a password. The first letter is left off, so that "Login" and "login" both match.
    ("/pass", Shape.MIXED, rf"/pass(?:word)?{_USER_IN_PROSE}"),
    ("ogin", Shape.MIXED, rf"ogin(?:\({_USER_ARGUMENT}|{_USER_IN_PROSE})"),
    ("reds", Shape.MIXED, rf"reds{_USER_IN_PROSE}"),
    ("redential", Shape.MIXED, rf"redentials?(?:\({_USER_ARGUMENT}|{_USER_IN_PROSE})"),
    ("uth", Shape.MIXED, rf"uth(?: ?= ?[(\[]|\(){_USER_ARGUMENT}"),
    ("Connection(", Shape.MIXED, rf"Connection\([^\n,]{{1,200}}, ?{_USER_ARGUMENT}"),
)


def find(text: str) -> Iterator[Secret]:
    # How far each program's arguments were read, so that none is read twice.
    read: dict[re.Pattern[str], int] = {}
    for start, end in _command_lines(text):
        # The space gives a program at the start of the text a character before it.
        for program in _ANY_PROGRAM.finditer(f" {text[start:end]}"):
            position, pattern = start + program.end() - 1, _before_password(program[1])
            if position >= read.get(pattern, 0) and (arguments := _ARGUMENTS.match(text, position)):
                read[pattern] = arguments.end()
                has_flags = arguments[0].count(" -") > 1
                for before in pattern.finditer(arguments[0]):
                    yield from _password_at(text, position + before.end(), Shape.WORD, has_flags)
    for literal, min_shape, position_pattern in _OTHER_POSITIONS:
        if literal in text:
            for before in re.finditer(position_pattern, text):
                yield from _password_at(text, before.end(), min_shape)


def _command_lines(text: str) -> list[tuple[int, int]]:
    lines = set()
    for marker in (re.compile(pattern) for literal, pattern in _COMMAND_MARKERS if literal in text):
        end = 0
        while found := marker.search(text, end):
            start = max(end, text.rfind("\n", end, found.start()) + 1)
            # A backslash at the end of a line continues the command.
            while start > end and text.endswith(("\\\n", "\\\r\n"), end, start):
                start = max(end, text.rfind("\n", end, start - 1) + 1)
            end = text.find("\n", found.end()) + 1 or len(text)
            lines.add((start, end))
    return sorted(lines)


@lru_cache
def _before_password(name: str) -> re.Pattern[str]:
    return next(re.compile(before) for program, before in _PROGRAMS if re.fullmatch(program, name))


def _password_at(text: str, start: int, min_shape: Shape, has_flags: bool = False) -> Iterator[Secret]:
    value = values.read(text, start)
    if not value:
        return
    # In a sentence about a command, a plain word is no password: "docker login -p exposes the password".
    is_plain_word = not value.quoted and value.text.isalpha() and text[start - 1] == " "
    if is_plain_word and not has_flags and not text.startswith((";", " |"), value.end):
        min_shape = max(min_shape, Shape.PHRASE)
    if shape(value) >= min_shape:
        yield Secret(value.start, value.end, "password")
