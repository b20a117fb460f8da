"""The `.env` file.

This uses python-dotenv's parser and not `dotenv_values`, which skips a bad line and expands an unset variable to
nothing. Either could silently open the wrong store.
"""

import difflib
import io
import logging
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream
from dotenv.variables import Variable, parse_variables

from agent_memory.decoding import read_config_file
from agent_memory.errors import ConfigError, InvalidInputError

log = logging.getLogger(__name__)

# In quotes, the parser would read the \n of C:\notes as a line break. A path that doubles each \ is left to it.
_QUOTED_PATH = re.compile(r"""^([^=#\n]+=[ \t]*)(["'])([^"'\n]*(?<!\\)\\(?!\\)[^"'\n]*)\2(?=[ \t]*(?:#.*)?$)""", re.M)
# Only where a path begins: a password may hold $ and %.
_FOLDER_REFERENCE = re.compile(r"(?:^|(?<=[:;]))(?:\$([A-Za-z_]\w*)|%([A-Za-z_]\w*)%)(?=[/\\]|$)")
# Close enough to be a typo, and not another program's variable.
_TYPO_SIMILARITY = 0.88


def read_env_file(path: Path, names: set[str], environ: Mapping[str, str]) -> dict[str, str]:
    """The values that the file gives to any of `names`. If a name is repeated, its last value counts."""
    values: dict[str, str] = {}
    known = dict(environ)
    text = _QUOTED_PATH.sub(lambda found: found[0].replace("\\", "\\\\"), _read(path))
    for binding in parse_stream(io.StringIO(text)):
        # The parser counts the empty lines above a setting as part of it.
        written, line = binding.original
        line += written[: -len(written.lstrip())].count("\n")
        name, place = (binding.key or "").upper(), f"{path}, line {line},"
        if binding.error or (":" in name and names & set(name.split(":"))) or (name in names and binding.value is None):
            raise ConfigError(f"{place} is not NAME=value. Correct it or start it with #.")
        if name in names:
            is_literal = written.partition("=")[2].lstrip().startswith("'")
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


def _expanded(value: str, known: Mapping[str, str], place: str) -> str:
    if "://" not in value and re.search(r"[/\\]", value):
        value = _FOLDER_REFERENCE.sub(r"${\1\2}", value)
    parts = list(parse_variables(value))
    for part in parts:
        if isinstance(part, Variable) and part.default is None and not known.get(part.name):
            raise ConfigError(f"{place} uses the variable {part.name}, which is not set. Set it, or use single quotes.")
    return "".join(part.resolve(known) for part in parts)
