"""The current provider and model: memory-config.json, else the environment, else the defaults."""

import json
from dataclasses import replace
from pathlib import Path

from agent_memory.atomic import atomic_write
from agent_memory.config.settings import Settings, provider_name
from agent_memory.decoding import read_config_file, strip_json_comments
from agent_memory.errors import ConfigError, InvalidInputError
from agent_memory.records import PROVIDERS, ModelChoice, Provider

DEFAULT_PROVIDER: Provider = "lmstudio"
DEFAULT_MODELS: dict[Provider, str] = {
    "lmstudio": "liquid/lfm2.5-1.2b",
    "ollama": "llama3.2",
    "gemini": "gemini-flash-latest",
    "claude": "haiku",
    "codex": "gpt-6-luna",
    "none": "",
}
_KEYS = {"provider", "model"}


class ChoiceFile:
    """Reads the file on each call, so a change applies to the next one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._last_good = self.fallback()

    @property
    def path(self) -> Path:
        return self._settings.config_path

    def current(self) -> ModelChoice:
        try:
            self._last_good = self._read()
        except (OSError, ValueError, RecursionError) as error:
            problem = f"{self.path} is not applied: {error}. Correct it, or reset it to {{}}."
            return replace(self._last_good, problem=problem)
        return self._last_good

    def fallback(self) -> ModelChoice:
        """The choice when the file makes none."""
        settings = self._settings
        provider = settings.provider or DEFAULT_PROVIDER
        origin_is_environment = settings.provider or settings.model
        return ModelChoice(provider, self.model_for(provider), "environment" if origin_is_environment else "default")

    def model_for(self, provider: Provider) -> str:
        """MODEL names a model of the environment's provider, so it does not follow a switch to another."""
        if provider != "none" and provider == (self._settings.provider or DEFAULT_PROVIDER):
            return self._settings.model or DEFAULT_MODELS[provider]
        return DEFAULT_MODELS[provider]

    def save(self, provider: Provider, model: str) -> None:
        self._write({"provider": provider, "model": model.strip()})

    def reset(self) -> None:
        self._write({})

    def _write(self, content: dict[str, str]) -> None:
        try:
            with atomic_write(self.path) as file:
                file.write((json.dumps(content, indent=2) + "\n").encode())
        except OSError as error:
            raise ConfigError(
                f"{self.path} cannot be written ({error.strerror}). Point MEMORY_CONFIG at a writable file."
            ) from None

    def _read(self) -> ModelChoice:
        try:
            text = read_config_file(self.path)
        except FileNotFoundError:
            return self.fallback()
        except InvalidInputError:
            raise ValueError("it is not text") from None
        fields = _parse(text)
        unused = sorted(fields.keys() - _KEYS)
        if not fields:
            return self.fallback()
        provider = provider_name(fields.get("provider", self.fallback().provider))
        if provider not in PROVIDERS:
            raise ValueError(f"the provider {fields['provider']!r} is not one of {', '.join(PROVIDERS)}")
        model = fields.get("model", "")
        if not isinstance(model, str):
            raise ValueError("the model must be a string")
        model = "" if provider == "none" else model.strip() or self.model_for(provider)
        problem = f"{self.path} is applied without its key {unused[0]!r}, which is not known." if unused else None
        return ModelChoice(provider, model, "config", problem)


def _parse(text: str) -> dict[str, object]:
    """The keys that have a value, in lower case. Raises ValueError if the file is invalid."""
    try:
        content = json.loads(text) if (text := strip_json_comments(text)).strip() else {}
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON ({error.msg})") from None
    if not isinstance(content, dict):
        raise ValueError('it must be an object such as {"provider": "ollama", "model": "llama3.2"}')
    fields = {key.strip().lower(): value for key, value in content.items() if value not in (None, "")}
    # Beside both known keys another is harmless, but otherwise it may be a misspelling of one.
    if (unknown := fields.keys() - _KEYS) and _KEYS - fields.keys():
        raise ValueError(f'it has the key {min(unknown)!r}, and only "provider" and "model" are known')
    return fields
