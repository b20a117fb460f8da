"""The `.env` file, as people on any system write it.

Not pydantic-settings: it skips a line that it cannot parse, expands an unset variable to nothing, and reads the
backslashes of a quoted Windows path as escapes.
"""

import difflib
import io
import logging
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from agent_memory.config.hand_edited import read_config_file
from agent_memory.errors import ConfigError, InvalidInputError

log = logging.getLogger(__name__)

_OTHER_COMMENT = re.compile(r"^[ \t]*(?:;|//|::|rem\b|@echo\b|\[.*\][ \t]*$)", re.IGNORECASE | re.MULTILINE)
_OTHER_SHELL = re.compile(r'^[ \t]*(?:set[ \t]+"(\w+=.*)"[ \t]*$|set[ \t]+|\$env:)', re.IGNORECASE | re.MULTILINE)
# In quotes, the parser would read the \n of C:\notes as a line break. A path that doubles each \ is left to it.
_QUOTED_PATH = re.compile(r"""^([^=#\n]+=[ \t]*)(["'])([^"'\n]*(?<!\\)\\(?!\\)[^"'\n]*)\2(?=[ \t]*(?:#.*)?$)""", re.M)
_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
# Only where a path begins: a password may hold $ and %.
_FOLDER_REFERENCE = re.compile(r"(?:^|(?<=[:;]))(?:\$(?:env:)?([A-Za-z_]\w*)|%([A-Za-z_]\w*)%)(?=[/\\]|$)")
# Close enough to be a typo, and not another program's variable.
_TYPO_SIMILARITY = 0.88


def read_env_file(path: Path, names: Collection[str], environ: Mapping[str, str]) -> dict[str, str]:
    """The values that the file gives to any of `names`. The last of two counts."""
    values: dict[str, str] = {}
    known = dict(environ)
    for binding in parse_stream(io.StringIO(_normalize_syntax(_read(path)))):
        name, place = (binding.key or "").upper(), f"{path}, line {_line_number(binding)},"
        if binding.error or (name.partition(":")[0] in names and binding.value is None):
            raise ConfigError(f"{place} is not NAME=value. Correct it or start it with #.")
        if name in names:
            is_literal = binding.original.string.partition("=")[2].lstrip().startswith("'")
            value = binding.value or ""
            known[name] = values[name] = value if is_literal else _expanded(value, known, place)
        elif binding.key and binding.value:
            known[binding.key] = binding.value
            if close := difflib.get_close_matches(name, names, 1, _TYPO_SIMILARITY):
                log.warning("%s sets %s, which is not a setting. Did you mean %s?", place, name, close[0])
    return values


def _read(path: Path) -> str:
    try:
        return read_config_file(path)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        if (from_notepad := path.with_name(".env.txt")).is_file():
            log.warning("%s is not read. Rename it to .env.", from_notepad)
        return ""
    except InvalidInputError:
        raise ConfigError(f"{path} is not text. Save it as UTF-8 or remove it.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read ({error.strerror}). Fix its permissions or remove it.") from None


def _normalize_syntax(text: str) -> str:
    text = _OTHER_SHELL.sub(lambda found: found[1] or "", _OTHER_COMMENT.sub("#", text))
    return _QUOTED_PATH.sub(lambda found: found[1] + found[2] + found[3].replace("\\", "\\\\") + found[2], text)


def _line_number(binding: Binding) -> int:
    """The parser counts the empty lines above a setting as part of it."""
    text = binding.original.string
    return binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")


def _expanded(value: str, known: Mapping[str, str], place: str) -> str:
    def value_of(name: str, default: str | None = None) -> str:
        if (found := known.get(name) or default) is None:
            raise ConfigError(f"{place} uses the variable {name}, which is not set. Set it, or use single quotes.")
        return found

    if "://" not in value and re.search(r"[/\\]", value):
        value = _FOLDER_REFERENCE.sub(lambda found: value_of(found[1] or found[2]), value)
    return _REFERENCE.sub(lambda found: value_of(found[1], found[2]), value)
