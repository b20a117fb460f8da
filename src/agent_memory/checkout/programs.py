"""Finding a program that we run by name, so that a checkout cannot put its own in its place."""

# ruff: noqa: PTH113, PTH117, PTH118, PTH120
import os
import sys


def find_program(name: str, checkout: str | None = None, suffixes: tuple[str, ...] = (".exe",)) -> str | None:
    """Its full path. Given a bare name, Windows looks in the current folder first, and so does `shutil.which` there.

    Relative folders of the PATH are skipped. Those inside `checkout`, as npm and virtual environments add, come last.
    """
    files = [name + suffix for suffix in suffixes] if sys.platform == "win32" else [name]
    paths = [os.path.join(folder.strip('"'), file) for folder in os.get_exec_path() for file in files]
    found = [path for path in paths if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.X_OK)]
    return min(found, key=lambda path: bool(checkout and _is_inside(os.path.dirname(path), checkout)), default=None)


def _is_inside(folder: str, root: str) -> bool:
    inner, outer = (os.path.normcase(os.path.join(os.path.realpath(one), "")) for one in (folder, root))
    return inner.startswith(outer)
