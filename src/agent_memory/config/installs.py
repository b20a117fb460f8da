"""The projects that an earlier release's `install` recorded. New ones are in `checkout/projects.py`."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from agent_memory.checkout.projects import adopt

INSTALLS_FILE = "installs.json"


class Claim(BaseModel):
    project: str
    folder: str
    remote: str | None = None


class Claims(BaseModel):
    claims: list[Claim] = []


def adopt_claims(config_path: Path) -> None:
    """There are none where the file cannot be read. `install` reports that."""
    try:
        claims = Claims.model_validate_json(config_path.with_name(INSTALLS_FILE).read_bytes()).claims
    except (OSError, ValidationError):
        return
    adopt([(claim.project.casefold(), claim.folder, claim.remote) for claim in claims])
