"""What `install` records: which repository has each project's name, and what its files held before."""

import hashlib
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from agent_memory.checkout.repository import Repository, folder_project
from agent_memory.clients.edits import File
from agent_memory.config.installs import INSTALLS_FILE, Claim, Claims

_REMOTE = re.compile(r'^\s*\[remote "([^"]*)"\][^\[]*?^\s*url\s*=\s*"?([^"\s]+)', re.MULTILINE)
_ADDRESS = re.compile(r"(?:\w[\w+]*://)?(?:[^/]*@)?(?P<host>[\w.-]{2,})(?::\d+/|[:/]+)(?P<path>.+)")
# Leaves room for a suffix within the limit on names.
_NAME_CHARS = 90


class PriorState(BaseModel):
    """What existed before `install`, which `uninstall` must keep. Without it, whatever is left empty is removed."""

    # Files and folders that existed, and the text of the files that were blank.
    paths: list[str] = []
    blanks: dict[str, str] = {}
    # Objects and arrays that existed, as "FILE KEY KEY".
    containers: list[str] = []
    # The user's own server entry: its values of the keys that we set. Never a header, which may be a secret.
    entry: dict[str, Any] | None = None
    authorization: bool = False
    approved: bool = False


class Registry(Claims):
    # By the folder that was installed into.
    priors: dict[str, PriorState] = Field(default_factory=dict)


def open_registry(config_path: Path) -> tuple[File, Registry]:
    file = File(config_path.with_name(INSTALLS_FILE), private=True)
    try:
        return file, Registry.model_validate(file.json())
    except ValidationError:
        raise file.error("is not as `install` wrote it, and can be deleted") from None


def claim_project(registry: Registry, root: Path, repository: Repository | None, chosen: str | None) -> str:
    """The chosen name; else the one that this repository had before; else the first of its names that is free."""
    claim = Claim(
        project=repository.name if repository else folder_project(str(root)),
        folder=repository.main if repository else str(root),
        remote=_remote(repository) if repository else None,
    )
    own = [other.project for other in registry.claims if other.same_repository(claim)]
    taken = {other.project for other in registry.claims}
    claim.project = chosen or (own[-1] if own else next(name for name in _candidate_names(claim) if name not in taken))
    # Claims outlast `uninstall` and a change of name, as the project's memories do.
    if own[-1:] != [claim.project]:
        registry.claims.append(claim)
    return claim.project


def _candidate_names(claim: Claim) -> list[str]:
    origin = claim.remote or claim.folder
    name, owner = claim.project[:_NAME_CHARS], Path(origin).parent.name.casefold().strip()[:_NAME_CHARS]
    digest = hashlib.sha256(origin.encode(errors="replace")).hexdigest()
    return [name, *([f"{owner}-{name}"] if owner else []), f"{name}-{digest[:6]}", f"{name}-{digest}"]


def _remote(repository: Repository) -> str | None:
    """As host/owner/name, the same over SSH and HTTPS, and without any credentials."""
    try:
        config = (Path(repository.git_folder) / "config").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
    remotes = dict(_REMOTE.findall(config))
    found = _ADDRESS.fullmatch(remotes.get("origin") or next(iter(remotes.values()), ""))
    if not found or found["host"] == "..":
        return None
    return f"{found['host']}/{found['path']}".rstrip("/").removesuffix(".git").casefold()
