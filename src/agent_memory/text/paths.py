"""File paths: finding them in a text, normalising them, and telling whether two are the same file."""

import re
from collections.abc import Iterable
from contextlib import suppress

from pathspec import GitIgnoreSpec

from agent_memory import limits

# A note that names more files than this is a listing, and is not about any of them.
_MAX_FOUND = 20
_OVERVIEW_FOLDERS = 3
_EXTENSION = re.compile(
    "adoc|bash|bat|bazel|c|cc|cfg|cjs|clj|cmake|conf|cpp|cs|csproj|css|csv|cxx|dart|erl|exs?|go|gradle|graphql|groovy|h"
    "|hcl|hpp|hs|html|ini|ipynb|java|jl|jsx?|jsonl?|kts?|less|lock|lua|m4|mdx?|mjs|mk|mod|nix|php|pl|plist|prisma"
    "|properties|proto|ps1|pyi?|rb|rs|rst|s[ac]ss|scala|sh|sql|svelte|svg|swift|tf|tfvars|toml|tpl|tsx?|txt|vue|xml"
    "|ya?ml|zig"
)
_SPECIAL_NAMES = re.compile(
    r"(?:Make|Docker|Container|Just|Jenkins|Proc|Gem|Rake|Pod|Fast|Vagrant)file(?:\.[\w.-]+)?|README|CODEOWNERS"
    r"|\.(?:env|[a-z]+ignore|[a-z]{2,}rc|editorconfig|gitattributes|[a-z]+-versions?)(?:\.[\w.-]+)?"
)
# A path without an extension must start in one of these, or "read/write" and "CI/CD" would be paths.
_USUAL_FOLDER = re.compile(
    r"\..+|apps?|bin|cmd|config|crates|deploy|docs|infra|internal|lib|packages|pkg|scripts|src|tests?"
)
# Many folders have such a file, so its name alone does not identify it.
_COMMON_NAME = re.compile(r"(?:__init__|index|main|mod|lib|page|layout|routes?|types|utils|models|views|tests)\.\w+")
_CANDIDATE = re.compile(r"(?<![\w.@/\\~$:+-])(?:[A-Za-z]:(?=[/\\]))?[\w.@/\\+-]*[./\\e][\w.@/\\+-]*")
_LINE_OR_TEST = re.compile(r"(?::\d+(?:[-:]\d+)?|#L\d+(?:-L?\d+)?|::\S+)$")
_LINES = re.compile(r"(?::(\d{1,18})(?:[-\u2013](\d{1,18})|:\d+)?:?|#L(\d{1,18})(?:-L?(\d{1,18}))?)$")
_DOMAIN = re.compile(r"[\w.-]+\.(?:com|org|net|io|dev|ai|co)$")


def find_paths(text: str, *, absolute: bool = False) -> tuple[str, ...]:
    """The paths that a text names, in order. Those that lead outside a repository count only with `absolute`."""
    found: dict[str, None] = {}
    for token in text.split():
        if len(token) > limits.PATH_CHARS or "://" in token or not ("." in token or "/" in token or "file" in token):
            continue
        for match in _CANDIDATE.finditer(token):
            path = normalize_path(match[0].rstrip(".-+@"))
            is_call = token.startswith("(", match.end()) and "/" not in path
            if not is_call and (absolute or not _is_absolute(path)) and _looks_like_a_path(path):
                found[path] = None
        if len(found) >= _MAX_FOUND:
            break
    return tuple(found)[:_MAX_FOUND]


def with_named(given: Iterable[str], text: str) -> tuple[str, ...]:
    """A note's files: those that were given, and those that its text names."""
    files = list(given)
    # The folder that a glob starts with is more than the glob.
    files += [path for path in find_paths(text) if not any(own.startswith(f"{path}*") for own in files)]
    return tuple(dict.fromkeys(files))[: limits.LIST_ITEMS]


def normalize_path(path: str) -> str:
    """With forward slashes, and without "./" or a line number."""
    path = re.sub(r"/+(?:\./+)*", "/", _LINE_OR_TEST.sub("", path.strip().strip("`'\"")).replace("\\", "/"))
    return path.removeprefix("./")


def split_lines(path: str) -> tuple[str, tuple[int, int] | None]:
    """The path, and the first and last line of `:12`, `:12-30` or `#L12-L30`. In `:12:5`, the 5 is a column."""
    path = path.strip().strip("`'\"").replace("\\", "/")
    if not (found := _LINES.search(path)):
        return path, None
    numbers = [int(number) for number in found.groups() if number]
    return path[: found.start()], (numbers[0], numbers[-1])


def base_name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def is_same_file(one: str, other: str) -> bool:
    """Notes and tracebacks may leave out leading folders, so it is enough that one path ends with the other."""
    shorter, longer = sorted((one.rstrip("/"), other.rstrip("/")), key=len)
    return shorter == longer or (longer.endswith(f"/{shorter}") and not _COMMON_NAME.fullmatch(shorter))


def is_overview(paths: Iterable[str]) -> bool:
    """A note that names this many folders describes the layout, and is about none of them."""
    return (
        sum(path.endswith("/") or ("/" in path and not _is_file_or_glob(path)) for path in paths) >= _OVERVIEW_FOLDERS
    )


def is_inside(path: str, folder: str) -> bool:
    return f"/{folder.strip('/')}/" in f"/{path}"


def matches_glob(path: str, glob: str) -> bool:
    """As in .gitignore, a glob without a folder matches at any depth."""
    with suppress(ValueError):
        return "*" in glob and GitIgnoreSpec.from_lines([glob]).match_file(path)
    return False


def glob_names(path: str) -> list[str]:
    """The usual last parts of globs that match it, such as `*.py` and `test_*.py`, for a lookup by name."""
    name = base_name(path)
    cuts = [found.start() for found in re.finditer(r"[._-]", name)][-4:]
    starts, ends = (
        ["", *(name[: cut + step] for cut in cuts for step in (0, 1))],
        ["", ".*", *(name[cut:] for cut in cuts)],
    )
    return ["**", f"{name}*", *(f"{start}*{end}" for start in starts for end in ends)]


def _is_file_or_glob(path: str) -> bool:
    return "*" in path or "." in base_name(path) or bool(_SPECIAL_NAMES.fullmatch(base_name(path)))


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "../")) or path[1:3] == ":/"


def _looks_like_a_path(path: str) -> bool:
    *folders, name = path.rstrip("/").split("/")
    stem, _, extension = name.rpartition(".")
    is_known = bool(stem and _EXTENSION.fullmatch(extension))
    if _SPECIAL_NAMES.fullmatch(name):
        return True
    if not folders and not path.endswith("/"):
        # "Node.js" is a product, and "a.c" an abbreviation.
        return is_known and len(stem) > 1 and not (extension == "js" and stem.istitle())
    first = path.partition("/")[0]
    if _DOMAIN.match(first) or first.startswith("@") or not name:
        return False
    has_extension = is_known or (stem and extension.isalpha() and extension.islower())
    return bool(has_extension or _USUAL_FOLDER.fullmatch(first) or path.endswith("/"))
