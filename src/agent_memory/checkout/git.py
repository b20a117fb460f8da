"""Running git to read a checkout, within a deadline. Pass paths on its input, or after `--`."""

import os
import subprocess
import time

from agent_memory.checkout.programs import find_program

# A partial clone would fetch what it lacks, and a repository's own settings could name a program to run.
_SAFETY = "protocol.allow=never core.fsmonitor=false"
# Every setting that changes what the reading commands print. The user's others stay, since git needs `safe.directory`,
# `core.autocrlf` and the like to read the checkout as the user does.
_OUTPUT = """
    i18n.logOutputEncoding=UTF-8 core.quotePath=false core.abbrev=12 core.bigFileThreshold=512m
    color.ui=never color.diff=never color.grep=never color.branch=never color.status=never column.ui=never
    format.pretty=medium log.abbrevCommit=false log.date=default log.decorate=false log.diffMerges=separate
    log.follow=false log.showRoot=true log.showSignature=false blame.showRoot=true
    diff.algorithm=myers diff.context=3 diff.interHunkContext=0 diff.indentHeuristic=true diff.suppressBlankEmpty=false
    diff.noprefix=false diff.mnemonicPrefix=false diff.srcPrefix=a/ diff.dstPrefix=b/ diff.relative=false
    diff.orderFile=/dev/null diff.renames=true diff.renameLimit=1000 diff.submodule=short diff.ignoreSubmodules=none
    grep.patternType=basic grep.lineNumber=false grep.column=false grep.fullName=false
"""
_SETTINGS = [word for setting in f"{_SAFETY} {_OUTPUT}".split() for word in ("-c", setting)]
_OPTIONS = ("--literal-pathspecs", "--no-optional-locks", *_SETTINGS)
# No setting switches off the user's diff programs.
_NO_DRIVERS = dict.fromkeys(("diff", "log", "show"), ("--no-ext-diff", "--no-textconv"))
# Git's other variables choose another repository, or change its output.
_KEPT_VARIABLES = ("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_DISCOVERY_ACROSS_FILESYSTEM")
_TOO_LONG = "Git took too long."


class GitError(Exception):
    """Git is missing, failed or took too long. The message says which."""

    def __init__(self, message: str, partial: bytes = b"") -> None:
        super().__init__(message)
        self.partial = partial


class GitTimeoutError(GitError):
    pass


class Git:
    def __init__(self, root: str, seconds: float) -> None:
        self.root = root
        self._deadline = time.monotonic() + seconds

    def run(self, command: str, *words: str, given: bytes = b"") -> bytes:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise GitTimeoutError(_TOO_LONG)
        if not (program := find_program("git", self.root)):
            raise GitError("Git is not on the PATH. Install it.")
        environ = {
            name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name.startswith(_KEPT_VARIABLES)
        }
        try:
            return subprocess.run(
                [program, "-C", self.root, *_OPTIONS, command, *_NO_DRIVERS.get(command, ()), *words],
                input=given,
                capture_output=True,
                env=environ | {"GIT_NO_LAZY_FETCH": "1"},
                timeout=seconds,
                check=True,
            ).stdout
        except subprocess.TimeoutExpired as late:
            raise GitTimeoutError(_TOO_LONG, late.stdout or b"") from None
        except subprocess.CalledProcessError as failed:
            # Its own words name the way out, such as the command that adds a `safe.directory`.
            raise GitError(f"Git says: {' '.join(failed.stderr.decode(errors='replace').split())}") from None
        except OSError as error:
            raise GitError(f"Git cannot be run ({error.strerror}).") from None

    def problem(self) -> str | None:
        """Why git cannot read this repository at all."""
        try:
            self.run("rev-parse", "--git-dir")
        except GitError as error:
            return str(error)
        return None

    def names(self, *words: str) -> list[str]:
        """For a command that ends each field with NUL."""
        return fields(self.run(*words))

    def object_ids(self, wanted: list[tuple[str, str]]) -> dict[tuple[str, str], tuple[str, int]]:
        """By commit and path, for those that exist: the id and the size."""
        given = "".join(f"{commit}:{path}\n" for commit, path in wanted).encode()
        lines = self.run("cat-file", "--batch-check=%(objectname) %(objectsize)", given=given).split(b"\n")
        rows = ((key, *line.rpartition(b" ")) for key, line in zip(wanted, lines, strict=False))
        return {key: (name.decode(), int(size)) for key, name, _, size in rows if size.isdigit()}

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


def why_unchecked(error: Exception) -> str:
    """Short, since each hit of a reply may carry it."""
    return "git has not finished" if isinstance(error, GitTimeoutError | TimeoutError) else "git failed"


def fields(output: bytes) -> list[str]:
    return output.decode(errors="replace").split("\0")[:-1]
