"""Every setting, its variable and its default."""

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError, field_validator

from agent_memory.config.env_file import read_env_file
from agent_memory.errors import ConfigError
from agent_memory.records import Provider

CONFIG_NAME = "memory-config.json"
_OFF = ("off", "never", "none", "false", "no")


def provider_name(value: Any) -> Any:
    """Let "LM Studio" and "lm-studio" mean `lmstudio`."""
    return "".join(filter(str.isalnum, _fold(value))) if isinstance(value, str) else value


def _fold(value: str) -> str:
    return unicodedata.normalize("NFKC", value).lower()


def _zero_if_off(value: Any) -> Any:
    return 0 if isinstance(value, str) and _fold(value) in _OFF else value


_CountOrOff = Annotated[int, BeforeValidator(_zero_if_off)]
_IntervalOrOff = Annotated[float, BeforeValidator(_zero_if_off)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, allow_inf_nan=False)

    db: str = Field(alias="MEMORY_DB", repr=False)
    config_path: Path = Field(alias="MEMORY_CONFIG")
    port: int = Field(8765, alias="MEMORY_MCP_PORT", ge=1, le=65535)
    allowed_hosts: tuple[str, ...] = Field((), alias="MEMORY_ALLOWED_HOSTS")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", alias="MEMORY_LOG_LEVEL")

    provider: Annotated[Provider | None, BeforeValidator(provider_name)] = Field(None, alias="MEMORY_PROVIDER")
    model: str | None = Field(None, alias="MODEL")
    model_wait: float = Field(30, alias="MEMORY_MODEL_WAIT", gt=0)
    model_context: int | None = Field(None, alias="MEMORY_MODEL_CONTEXT", ge=512)
    model_size: Literal["auto", "small", "large"] = Field("auto", alias="MEMORY_MODEL_SIZE")
    # Lets background work load the model in LM Studio while another is loaded, which may unload that one.
    model_may_evict: bool = Field(False, alias="MEMORY_MODEL_MAY_EVICT")
    # Lets a model on another machine read episodes and commits.
    send_sessions: bool = Field(False, alias="MEMORY_SEND_SESSIONS")
    lmstudio_api_base: str = Field("http://127.0.0.1:1234/v1", alias="LMSTUDIO_API_BASE")
    lmstudio_api_key: SecretStr = Field(SecretStr("lm-studio"), alias="LMSTUDIO_API_KEY")
    ollama_api_base: str = Field("http://127.0.0.1:11434", alias="OLLAMA_API_BASE")
    google_api_key: SecretStr | None = Field(None, alias="GOOGLE_API_KEY")
    gemini_api_base: str | None = Field(None, alias="GOOGLE_GEMINI_BASE_URL")
    use_vertexai: bool = Field(False, alias="GOOGLE_GENAI_USE_VERTEXAI")
    # The newer name of the same switch. As in google-genai, it wins where both are set.
    use_enterprise: bool | None = Field(None, alias="GOOGLE_GENAI_USE_ENTERPRISE")
    google_project: str | None = Field(None, alias="GOOGLE_CLOUD_PROJECT")
    google_location: str | None = Field(None, alias="GOOGLE_CLOUD_LOCATION")
    google_credentials: Path | None = Field(None, alias="GOOGLE_APPLICATION_CREDENTIALS")

    embedding_model: str | None = Field(None, alias="MEMORY_EMBEDDING_MODEL")
    reranker: str | None = Field(None, alias="MEMORY_RERANKER")

    inbox: Path | None = Field(None, alias="MEMORY_INBOX")
    allowed_dirs: tuple[Path, ...] = Field((), alias="MEMORY_ALLOWED_DIRS")

    # Zero, or "off", switches each of these off.
    consolidate_minutes: _IntervalOrOff = Field(30, alias="MEMORY_CONSOLIDATE_MINUTES", ge=0)
    distil_calls: _CountOrOff = Field(20, alias="MEMORY_DISTIL_CALLS", ge=0)
    retention_hours: _IntervalOrOff = Field(0, alias="MEMORY_RETENTION_HOURS", ge=0)
    backups_kept: _CountOrOff = Field(7, alias="MEMORY_BACKUPS", ge=0)

    @property
    def is_postgres(self) -> bool:
        return self.db.lower().startswith(("postgresql://", "postgres://", "postgresql+"))

    @property
    def use_vertex(self) -> bool:
        return self.use_vertexai if self.use_enterprise is None else self.use_enterprise

    @field_validator("allowed_dirs", mode="before")
    @classmethod
    def _split_folders(cls, value: Any) -> Any:
        parts = value.split(os.pathsep) if isinstance(value, str) else value
        return tuple(Path(part).expanduser() for part in parts if part)

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _split_hosts(cls, value: Any) -> Any:
        return tuple(value.lower().replace(",", " ").split()) if isinstance(value, str) else value

    @field_validator("log_level", "model_size", mode="before")
    @classmethod
    def _lower(cls, value: Any) -> Any:
        return _fold(value) if isinstance(value, str) else value

    @field_validator("lmstudio_api_base", "ollama_api_base")
    @classmethod
    def _address(cls, value: str) -> str:
        return (value if "://" in value else f"http://{value}").rstrip("/")


def default_home() -> Path:
    """Beside server.py in a clone; else the user's data directory."""
    root = Path(__file__).resolve().parents[3]
    if (root / "server.py").is_file() and (root / "src" / "agent_memory").is_dir():
        return root
    return platformdirs.user_data_path("agent-memory", appauthor=False)


def load_settings(environ: Mapping[str, str] | None = None, cwd: Path | None = None) -> Settings:
    """Read the environment over the `.env` beside the config file. An empty value counts as unset."""
    given = _non_empty(os.environ if environ is None else environ)
    config_path = (cwd := cwd or Path.cwd()) / Path(
        given.get("MEMORY_CONFIG") or default_home() / CONFIG_NAME
    ).expanduser()
    names = {field.alias or "" for field in Settings.model_fields.values()} | {"GEMINI_API_KEY"}
    values = _with_absolute_paths(
        _non_empty(read_env_file(config_path.parent / ".env", names, given)), config_path.parent
    )
    values |= _with_absolute_paths(given, cwd)
    values.setdefault("MEMORY_DB", str(default_home() / "memory.db"))
    if "GEMINI_API_KEY" in values:
        values.setdefault("GOOGLE_API_KEY", values["GEMINI_API_KEY"])
    try:
        return Settings.model_validate(
            {name: value for name, value in values.items() if name in names} | {"MEMORY_CONFIG": config_path}
        )
    except ValidationError as error:
        first = error.errors()[0]
        name, reason = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        raise ConfigError(f"{name}={values.get(name)!r} cannot be used: {reason}. Correct it or unset it.") from None


def _non_empty(values: Mapping[str, str]) -> dict[str, str]:
    """Windows' `set` and Docker's --env-file keep the quotes around a value, and a word processor curls them."""
    bare = {name: re.sub(r'^"(.*)"$|^‘(.*)’$', r"\1\2", value.strip()).strip() for name, value in values.items()}
    return {name: value for name, value in bare.items() if value}


def _with_absolute_paths(values: dict[str, str], folder: Path) -> dict[str, str]:
    """Make paths absolute, so that a `.env` means the same from every working directory."""

    def absolute(path: str) -> str:
        return path if "://" in path else str(folder / Path(path).expanduser())

    for name in values.keys() & {"MEMORY_DB", "MEMORY_INBOX", "GOOGLE_APPLICATION_CREDENTIALS"}:
        values[name] = absolute(values[name])
    if folders := values.get("MEMORY_ALLOWED_DIRS"):
        values["MEMORY_ALLOWED_DIRS"] = os.pathsep.join(map(absolute, filter(None, folders.split(os.pathsep))))
    return values
