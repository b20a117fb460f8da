"""The ways in which a model call fails, each with its fix."""

import re
from typing import Any, Literal, get_args

from agent_memory.errors import AgentMemoryError
from agent_memory.records import CLIENT_PROVIDERS, ModelChoice, Provider

# Any other request would have failed in the same way.
_Outage = Literal[
    "disabled",
    "not_running",
    "wrong_address",
    "model_not_found",
    "bad_key",
    "rate_limited",
    "unavailable",
    "loading",
    "interrupted",
    "unsupported",
    "too_small",
    "withheld",
    "would_evict",
    "paused",
]
_CallFailure = Literal["timeout", "reset", "crashed", "server_error", "rejected", "schema_refused", "context_exceeded"]
_BadReply = Literal["oversized", "nonsense", "no_answer"]
Cause = Literal[_Outage, _CallFailure, _BadReply]
PROVIDER_NAMES: dict[Provider, str] = {
    "lmstudio": "LM Studio",
    "ollama": "Ollama",
    "gemini": "Gemini",
    "claude": "Claude Code",
    "codex": "Codex",
    "none": "none",
}

_HOW_TO_START: dict[Provider, str] = {
    "lmstudio": "Start its server (`lms server start`), or correct LMSTUDIO_API_BASE.",
    "ollama": "Start it (`ollama serve`), or correct OLLAMA_API_BASE.",
    "gemini": "Check the network and any proxy.",
}
_HOW_TO_AUTHORISE: dict[Provider, str] = {
    "lmstudio": "Set LMSTUDIO_API_KEY to a key that the server accepts.",
    "ollama": "Check the sign-in (`ollama signin`) or the proxy in front of it.",
    "gemini": "Set GOOGLE_API_KEY to a valid key, or check Vertex AI's credentials and project.",
}
_BAD_KEY = re.compile(r"api[ _]key[ _](not valid|invalid|expired)|invalid[ _]api[ _]key", re.I)
_NO_MODEL = re.compile(r"model[ _]not[ _]found|no models? (is )?loaded|invalid model|model .{0,200} not found", re.I)
_TOO_LONG = re.compile(r"context[ _](length|size|window|overflow)|n_ctx|input token count", re.I)
_NO_SCHEMA = re.compile(r"response_format|json[ _]?(schema|mode)|response_?(json_?)?schema|grammar|\bformat\b", re.I)


class ModelError(AgentMemoryError):
    """A model gave no usable reply. The message never quotes the provider, whose errors may repeat a prompt or key."""

    def __init__(self, cause: Cause, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.retry_after = retry_after

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelError, (self.cause, str(self), self.retry_after)

    @property
    def is_outage(self) -> bool:
        """Whether the request itself was not at fault, so that the failure must not count against a job."""
        return self.cause in get_args(_Outage)

    @property
    def is_bad_reply(self) -> bool:
        return self.cause in get_args(_BadReply)


def disabled() -> ModelError:
    return ModelError("disabled", "No model is chosen; `agent-memory model` chooses one.")


def interrupted(reason: str) -> ModelError:
    return ModelError("interrupted", f"The model call was ended because {reason}.")


def invalid_reply(what: str) -> ModelError:
    return ModelError("nonsense", f"The model's reply was unusable: {what}. A larger model does better.")


def not_followed(error: Exception) -> ModelError:
    return invalid_reply(f"ADK could not follow it ({type(error).__name__})")


def cannot_load(error: Exception) -> ModelError:
    message = f"Google ADK cannot be loaded ({type(error).__name__}: {error}). Install agent-memory again."
    return ModelError("unavailable", message)


def crashed() -> ModelError:
    fix = "If it happens again, check the machine's free memory and restart the server."
    return ModelError("crashed", f"The process that runs the agents ended unexpectedly. {fix}")


def too_small(task: str) -> ModelError:
    return ModelError("too_small", f"A model this small is not asked to {task}, unless MEMORY_MODEL_SIZE is large.")


def withheld() -> ModelError:
    return ModelError(
        "withheld",
        "Episodes and commits go only to a model that is known to run on this machine, or a session to the client that "
        "it came from, unless MEMORY_SEND_SESSIONS is on.",
    )


def would_evict(choice: ModelChoice) -> ModelError:
    return ModelError(
        "would_evict",
        f"LM Studio has another model loaded, and might unload it for {choice.model!r}, so background work waits. "
        "Load both, or set MEMORY_MODEL_MAY_EVICT=on.",
    )


def too_long(what: str) -> ModelError:
    fix = "Set MEMORY_MODEL_CONTEXT to the context length that the model is loaded with."
    return ModelError("context_exceeded", f"The prompt is too long for {what}. {fix}")


def not_running(provider: Provider, address: str) -> ModelError:
    state = "cannot be reached" if provider == "gemini" else "is not running"
    return ModelError("not_running", f"{PROVIDER_NAMES[provider]} {state} at {address}. {_HOW_TO_START[provider]}")


def bad_key(provider: Provider, what: str = "refused the key") -> ModelError:
    return ModelError("bad_key", f"Bad key: {PROVIDER_NAMES[provider]} {what}. {_HOW_TO_AUTHORISE[provider]}")


def not_installed(provider: Provider) -> ModelError:
    fix = f"Install {PROVIDER_NAMES[provider]}, and start the server from a shell that has it."
    return ModelError("not_running", f"There is no `{provider}` on the PATH that can be run. {fix}")


def background_only(provider: Provider) -> ModelError:
    return ModelError("unsupported", f"{PROVIDER_NAMES[provider]}'s model works only in the background.")


def signed_out(provider: Provider) -> ModelError:
    command = "claude auth login" if provider == "claude" else "codex login"
    return ModelError("bad_key", f"{PROVIDER_NAMES[provider]} is not logged in. Run `{command}`.")


def model_not_found(choice: ModelChoice) -> ModelError:
    fixes = {"lmstudio": "Download or load it there", "ollama": f"Run `ollama pull {choice.model}`"}
    return ModelError(
        "model_not_found",
        f"Model not found: {PROVIDER_NAMES[choice.provider]} has no {choice.model!r}. "
        f"{fixes.get(choice.provider, 'Check its name')}, or choose one of `agent-memory model --list`.",
    )


def wrong_address(provider: Provider) -> ModelError:
    fix = {"lmstudio": "LMSTUDIO_API_BASE, which usually ends in /v1", "ollama": "OLLAMA_API_BASE"}
    return ModelError(
        "wrong_address",
        f"What answers at the provider's address is not {PROVIDER_NAMES[provider]}'s API. "
        f"Check {fix.get(provider, 'GOOGLE_GEMINI_BASE_URL and any proxy')}.",
    )


def timed_out(provider: Provider, seconds: float) -> ModelError:
    fix = "Check that it works" if provider in CLIENT_PROVIDERS else "Choose a smaller model"
    message = f"{PROVIDER_NAMES[provider]} did not answer within {seconds:g} s. {fix}, or raise MEMORY_MODEL_WAIT."
    return ModelError("timeout", message)


def from_status(choice: ModelChoice, status: int, body: str, retry_after: float | None = None) -> ModelError:
    """Classify an HTTP error. Providers disagree on statuses: Gemini's bad key and LM Studio's no model are 400."""
    name = PROVIDER_NAMES[choice.provider]
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(body)):
        return bad_key(choice.provider)
    if status in (402, 429):
        return ModelError("rate_limited", f"Rate limited by {name}. Wait, or raise the quota.", retry_after)
    if status < 400 or status == 405:
        return wrong_address(choice.provider)
    # Not from a 500, whose body may quote what the model wrote.
    if status == 404 or (status == 400 and _NO_MODEL.search(body)):
        return model_not_found(choice)
    if status == 413 or _TOO_LONG.search(body):
        return too_long(f"the model in {name}")
    if status in (502, 503) or "failed to load model" in body.lower() or "more system memory" in body:
        fix = "It may be loading the model or short of memory: wait, or see its log."
        return ModelError("unavailable", f"{name} cannot serve the model now (HTTP {status}). {fix}", retry_after)
    if status in (400, 422, 501) and _NO_SCHEMA.search(body):
        return ModelError("schema_refused", f"{name} refused the request's format (HTTP {status}). Update it.")
    if status >= 500:
        return ModelError("server_error", f"{name} failed with HTTP {status}. See its log.", retry_after)
    return ModelError("rejected", f"{name} refused the request with HTTP {status}. Check that this is a chat model.")
