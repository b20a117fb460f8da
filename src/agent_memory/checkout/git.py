"""Running git to read a checkout, within a deadline. Pass paths on its input, or after `--`."""

import os
import subprocess
import time

from agent_memory.checkout.programs import find_program

# A partial clone would fetch what it lacks, and a repository's own settings could name a program to run.
_OPTIONS = ("--literal-pathspecs", "--no-optional-locks", "-c", "protocol.allow=never", "-c", "core.fsmonitor=false")
_OVERRIDES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_GLOB_PATHSPECS", "GIT_ALLOW_PROTOCOL")


class GitError(Exception):
    """Git is missing, failed or took too long."""

    def __init__(self, partial: bytes = b"") -> None:
        self.partial = partial


class Git:
    def __init__(self, root: str, seconds: float) -> None:
        self.root = root
        self._deadline = time.monotonic() + seconds

    def run(self, *words: str, given: bytes = b"") -> bytes:
        if not (program := find_program("git", self.root)):
            raise GitError
        environ = {name: value for name, value in os.environ.items() if name not in _OVERRIDES}
        try:
            return subprocess.run(
                [program, "-C", self.root, *_OPTIONS, *words],
                input=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=environ | {"GIT_NO_LAZY_FETCH": "1"},
                timeout=self._deadline - time.monotonic(),
                check=True,
            ).stdout
        except subprocess.TimeoutExpired as late:
            raise GitError(late.stdout or b"") from None
        except (OSError, subprocess.SubprocessError):
            raise GitError from None

    def names(self, *words: str) -> list[str]:
        """For a command that ends each field with NUL."""
        return fields(self.run(*words))

    def commits_since(self, moment: int) -> list[tuple[int, str]]:
        """HEAD's first-parent commits since then, with times, oldest first. The one before them leads, with time 0."""
        listed = self.run("rev-list", "--timestamp", "--first-parent", f"--max-age={max(moment, 0)}", "HEAD", "--")
        later = [(int(seconds), commit) for seconds, commit in map(str.split, listed.decode().splitlines())]
        return [(0, f"{later[-1][1]}^" if later else "HEAD"), *reversed(later)]

    def contents(self, wanted: list[tuple[str, str]]) -> dict[tuple[str, str], bytes]:
        """By commit and path, for those that exist. A folder's content is empty."""
        output = self.run(
            "cat-file", "--batch", given="".join(f"{commit}:{path}\n" for commit, path in wanted).encode()
        )
        found, at = {}, 0
        for key in wanted:
            end = output.index(b"\n", at)
            *_, kind, size = output[at:end].split()
            at = end + 1
            if size.isdigit():
                found[key] = output[at : at + int(size)] if kind == b"blob" else b""
                at += int(size) + 1
        return found


def fields(output: bytes) -> list[str]:
    return output.decode(errors="replace").split("\0")[:-1]
