"""What is known of a model: its size, whether it calls tools, and where it runs."""

import re
from dataclasses import dataclass

from agent_memory.agents.llm.addresses import address, is_this_machine
from agent_memory.config import Settings
from agent_memory.records import ModelChoice

# The least that LM Studio and Ollama load a model with, unless told otherwise.
_LOCAL_CONTEXT = 4096
# Prompts grow with the context, so this bounds a call's bill or its time.
MAX_CONTEXT = 32_768
# Its calls are few, so each has to read much.
_CLIENT_CONTEXT = 100_000
# A 3B model did so badly in `python -m benchmarks model` that one of twice its size is not trusted either.
SMALL_BILLIONS = 6.5
_SIZE = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z\d])", re.I)
_CLOUD_NAME = re.compile(r":(.*-)?cloud$", re.I)


@dataclass(frozen=True, slots=True)
class ModelProfile:
    context: int = 4096
    # A small model is not given the tasks at which such models did more harm than good.
    small: bool = False
    # Assumed if the provider does not say, since a refusal costs only one request.
    calls_tools: bool = True
    takes_schema: bool = True
    # Not known to run on this machine.
    hosted: bool = False
    # It ignores `think: false`, and can only be asked to think little.
    always_thinks: bool = False
    # Whether loading it now could unload another model. None where the server does not say what is loaded.
    evicts: bool | None = None


def assumed(settings: Settings, choice: ModelChoice) -> ModelProfile:
    """From the settings and the model's name alone."""
    if choice.is_client:
        return ModelProfile(context=_CLIENT_CONTEXT, calls_tools=False, hosted=True)
    elsewhere = choice.provider == "gemini" or not is_this_machine(address(settings, choice.provider))
    return ModelProfile(
        context=settings.model_context or (MAX_CONTEXT if choice.provider == "gemini" else _LOCAL_CONTEXT),
        small=choice.provider != "gemini" and is_small(choice.model),
        hosted=elsewhere or (choice.provider == "ollama" and bool(_CLOUD_NAME.search(choice.model))),
        always_thinks="gpt-oss" in choice.model.lower(),
    )


def readable_clients(settings: Settings, choice: ModelChoice, profile: ModelProfile) -> frozenset[str] | None:
    """The clients whose turns the model may read, or None if it may read all turns and commits."""
    if settings.send_sessions or not profile.hosted:
        return None
    # A client's own model has seen that client's sessions before.
    return frozenset([choice.provider] if choice.is_client else [])


def is_small(name: str) -> bool:
    """By a size such as 1.7B or 135M in it. Of several, the first: a later one may be a context length."""
    size = _SIZE.search(name)
    return size is not None and float(size[1]) / (1000 if size[2] in "mM" else 1) < SMALL_BILLIONS
