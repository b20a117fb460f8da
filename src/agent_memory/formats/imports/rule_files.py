"""Where a repository keeps its rules for agents and its architecture decision records (ADRs)."""

import re
from collections.abc import Iterable
from pathlib import Path

from agent_memory.formats.files import walk

# These apply to the folder that they are in, at any depth.
INSTRUCTION_FILES = {"claude.md", "claude.local.md", "agents.md", "gemini.md"}
_RULE_FOLDERS = (".claude/rules", ".cursor/rules", ".windsurf/rules", ".github/instructions", ".clinerules")
_OTHER_RULE_FILES = (
    ".claude/CLAUDE.md",
    ".cursorrules",
    ".windsurfrules",
    ".clinerules",
    ".github/copilot-instructions.md",
)
_DECISION_FOLDER = re.compile(
    r"adrs?|(?:architecture[-_])?decisions|(?:architecture[-_])?decision[-_]records", re.IGNORECASE
)
_NO_DECISION = re.compile(r"readme|index|.*template", re.IGNORECASE)


def rule_files(folder: Path) -> list[Path]:
    """In a repository or a folder of rules, the outermost first. Ignored folders and outward links are left out."""
    if in_rule_folder(folder):
        return _inside(folder, _markdown_below(folder))
    # A personal file such as CLAUDE.local.md is ignored by git, and still counts.
    parents = {path.parent.relative_to(folder) for path in _files_below(folder)}
    folders = sorted({folder, *(folder / one for parent in parents for one in (parent, *parent.parents))})
    return _inside(folder, (path for one in folders for path in _candidates(one)))


def own_rule_files(folder: Path) -> list[Path]:
    """Those for the whole folder. No subfolder is searched, so this is quick."""
    return _inside(folder, _candidates(folder))


def decision_folders(root: Path) -> list[Path]:
    return list(dict.fromkeys(path.parent for path in _files_below(root) if is_decision(path)))


def is_decision(path: Path) -> bool:
    is_markdown = path.suffix.lower() == ".md" and not _NO_DECISION.fullmatch(path.stem)
    return is_markdown and not is_rule_file(path) and bool(_DECISION_FOLDER.fullmatch(path.absolute().parent.name))


def is_rule_file(path: Path) -> bool:
    return (
        path.name.lower() in INSTRUCTION_FILES
        or in_rule_folder(path)
        or any(map(path.absolute().match, _OTHER_RULE_FILES))
    )


def in_rule_folder(path: Path) -> bool:
    return any(f"/{name}/" in f"{path.absolute().as_posix()}/" for name in _RULE_FOLDERS)


def governed_folder(path: Path) -> Path:
    """The folder that a rule file speaks for: its own, or the one above `.cursor` and its like."""
    hidden = {name.partition("/")[0] for name in (*_RULE_FOLDERS, *_OTHER_RULE_FILES)}
    holder = next((one for one in path.parents if one.name in hidden), None) if in_rule_folder(path) else None
    return (holder or (path.parent if path.parent.name in hidden else path)).parent


def _candidates(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.iterdir() if path.name.lower() in INSTRUCTION_FILES)
    found += [folder / name for name in _OTHER_RULE_FILES]
    return found + [path for name in _RULE_FOLDERS for path in _markdown_below(folder / name)]


def _files_below(folder: Path) -> list[Path]:
    real = folder.resolve()
    return [folder / entry.path.relative_to(real) for entry in walk(real) if not entry.reason]


def _markdown_below(folder: Path) -> list[Path]:
    found = folder.rglob("*") if folder.is_dir() else ()
    return sorted(path for path in found if path.suffix.lower() in (".md", ".mdc") and not path.name.startswith("."))


def _inside(folder: Path, paths: Iterable[Path]) -> list[Path]:
    """A checkout could point a link at any file of its user's."""
    return [path for path in paths if path.is_file() and path.resolve().is_relative_to(folder.resolve())]
