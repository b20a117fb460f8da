"""Front matter: the block of settings at the top of a Markdown file."""

import re
from typing import Any

from agent_memory import limits
from agent_memory.errors import InvalidInputError

# Its first line that is not a comment must be a setting. Otherwise the dashes are a horizontal rule.
_START = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(?=(?>(?:[ \t]*(?:#.*)?\n)*)[ \t]*(?:[\"']?[\w-]+[\"']?[ \t]*[:=]|\1))")
_SETTING = re.compile(r"^[ \t]*([\w-]+):[ \t]*(.*)$", re.MULTILINE)


def front_matter_end(text: str) -> int:
    """Where the rest of the text starts: 0 if there is no front matter. TOML between +++ lines counts too."""
    if not (start := _START.match(text)):
        return 0
    closing = re.compile(rf"^{re.escape(start[1])}[ \t]*(?:\n|\Z)", re.MULTILINE)
    return end.end() if (end := closing.search(text, start.end(), limits.TEXT_CHARS)) else 0


def split_front_matter(text: str, *, strict: bool) -> tuple[dict[str, Any], str]:
    """The YAML settings with their names in lower case, and the rest of the text.

    Models write descriptions with unquoted colons, so unless `strict`, invalid YAML is read line by line.
    """
    import yaml

    if not (start := _START.match(text)) or start[1] != "---":
        return {}, text
    if not (end := front_matter_end(text)):
        if strict:
            raise InvalidInputError("Its front matter does not end. Put a line with --- before the text.")
        return {}, text
    block = text[start.end() : text.rindex("---", 0, end)]
    try:
        # Every value stays a string, so "no" is not False and a time is parsed like any other.
        settings = yaml.load(block, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        if strict:
            mark = getattr(error, "problem_mark", None)
            line = start[0].count("\n") + (mark.line if mark else 0) + 1
            raise InvalidInputError(f"Its front matter is not valid YAML at line {line}. Correct it.") from None
        settings = {name: value.strip().strip("\"'") for name, value in _SETTING.findall(block)}
    if not isinstance(settings, dict):
        return {}, text
    return {name.lower(): value for name, value in settings.items()}, text[end:]
