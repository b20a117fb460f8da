"""From a folder to its repository, by reading files: to run git would take too long."""

# ruff: noqa: PTH110, PTH111, PTH112, PTH113, PTH118, PTH119, PTH120, PTH123, PTH208
import os

GLOBAL_NAME = "global"


class Repository:
    def __init__(self, root: str) -> None:
        self.root = root
        marker = os.path.join(root, ".git")
        # In a worktree or a submodule, .git is a file that names the real folder. Only a worktree's has a commondir.
        own = (
            os.path.join(root, read_text(marker).removeprefix("gitdir:").strip()) if os.path.isfile(marker) else marker
        )
        self.own_folder = own
        shared = read_text(os.path.join(own, "commondir")).strip()
        self.git_folder = os.path.realpath(os.path.join(own, shared))
        hidden = os.path.basename(self.git_folder).startswith(".")
        self.main = root if not shared else os.path.dirname(self.git_folder) if hidden else self.git_folder

    @property
    def name(self) -> str:
        return folder_project(self.main.removesuffix(".git"))

    @property
    def outermost(self) -> "Repository":
        """Itself, or for a submodule the repository that it is a part of."""
        parent = find_repository(os.path.dirname(self.main))
        if not parent or parent.root == self.main:
            return self
        path = os.path.relpath(self.main, parent.root).replace(os.sep, "/")
        listed = (line.partition("=") for line in read_text(os.path.join(parent.root, ".gitmodules")).splitlines())
        is_listed = any(name.strip() == "path" and value.strip().strip('"') == path for name, _, value in listed)
        is_kept_inside = self.git_folder.startswith(os.path.join(parent.own_folder, "modules", ""))
        return parent.outermost if is_listed or is_kept_inside else self

    @property
    def branch(self) -> str | None:
        head = read_text(os.path.join(self.own_folder, "HEAD")).strip()
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None

    @property
    def head(self) -> str | None:
        """The commit's hash. None before the first, and where references are not kept in files."""
        head = read_text(os.path.join(self.own_folder, "HEAD")).strip()
        if head.startswith("ref: refs/") and ".." not in head:
            name = head.removeprefix("ref: ")
            head = read_text(os.path.join(self.git_folder, name)).strip()
            if not head:
                before, found, _ = read_text(os.path.join(self.git_folder, "packed-refs")).partition(f" {name}\n")
                head = found and before.rpartition("\n")[2]
        return head if head.isalnum() else None

    def relative_path(self, file: str) -> str | None:
        """From the root of this worktree or of another of this repository. None for a file outside them."""
        file = os.path.join(os.path.realpath(os.path.dirname(file)), os.path.basename(file))
        nearest = find_repository(os.path.dirname(file))
        root = nearest.root if nearest and nearest.git_folder == self.git_folder else self.root
        inside = os.path.normcase(file).startswith(os.path.normcase(os.path.join(root, "")))
        return file[len(root) :].lstrip(os.sep).replace(os.sep, "/") if inside else None

    def worktrees(self) -> list[str]:
        listed = os.path.join(self.git_folder, "worktrees")
        folders = [os.path.join(listed, name) for name in os.listdir(listed)] if os.path.isdir(listed) else []
        markers = [
            os.path.join(folder, read_text(os.path.join(folder, "gitdir")).strip()) for folder in sorted(folders)
        ]
        return [self.main, *map(os.path.dirname, markers)]


def folder_project(folder: str) -> str:
    name = os.path.basename(folder).strip().casefold()
    return f"{name}-repo" if name in (GLOBAL_NAME, "") else name


def find_repository(folder: str) -> Repository | None:
    """A home folder that is kept in git does not make one project of everything in it."""
    home = os.path.realpath(os.path.expanduser("~"))
    roots = (root for root in ancestors(folder) if root != home and os.path.exists(os.path.join(root, ".git")))
    return next(map(Repository, roots), None)


def ancestors(folder: str) -> list[str]:
    folders = [os.path.realpath(folder)]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="surrogateescape").removeprefix("\ufeff")
    except OSError:
        return ""
