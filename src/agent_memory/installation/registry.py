"""What `install` records: what a client's files held before."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from agent_memory.installation.edits import File

INSTALLS_FILE = "installs.json"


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
    # Our tools that the user had approved. None until `install` has looked.
    tools: list[str] | None = None


class Registry(BaseModel):
    # By the folder that was installed into.
    priors: dict[str, PriorState] = Field(default_factory=dict)


def open_registry(config_path: Path) -> tuple[File, Registry]:
    file = File(config_path.with_name(INSTALLS_FILE), private=True)
    try:
        return file, Registry.model_validate(file.content())
    except ValidationError:
        raise file.error("is not as `install` wrote it, and can be deleted") from None
