"""Which repository has each project's name on this machine, as `install` recorded it."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

INSTALLS_FILE = "installs.json"


class Claim(BaseModel):
    project: str
    folder: str
    remote: str | None = None

    def same_repository(self, other: "Claim") -> bool:
        return self.remote == other.remote if self.remote and other.remote else self.folder == other.folder


class Claims(BaseModel):
    claims: list[Claim] = []


def folders_of(config_path: Path, project: str) -> list[str]:
    """None are known where the file cannot be read. `install` reports that."""
    try:
        claims = Claims.model_validate_json(config_path.with_name(INSTALLS_FILE).read_bytes()).claims
    except (OSError, ValidationError):
        return []
    return list(dict.fromkeys(claim.folder for claim in claims if claim.project.casefold() == project))
