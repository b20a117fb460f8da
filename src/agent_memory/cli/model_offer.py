"""The part of `install` that chooses a model, or offers the client's own."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from agent_memory.cli.common import echo, open_context
from agent_memory.cli.inputs import agrees
from agent_memory.errors import InvalidInputError
from agent_memory.state import read_state, state_folder, write_state

if TYPE_CHECKING:
    from agent_memory.records import Provider


def named_provider(name: str | None, *, is_local: bool) -> "Provider | None":
    """Checked before `install` changes anything."""
    from agent_memory.config.settings import provider_name
    from agent_memory.records import PROVIDERS

    if name is None:
        return None
    if not is_local:
        raise InvalidInputError("--model is for this machine's server. Run `agent-memory model` where the team's runs.")
    if not (found := next((known for known in PROVIDERS if known == provider_name(name)), None)):
        raise InvalidInputError(f"--model takes a provider: {', '.join(PROVIDERS)}.")
    return found


def choose(provider: "Provider", *, dry_run: bool = False, is_explained: bool = False) -> None:
    from agent_memory.operations import CHOOSE_MODEL, run

    if dry_run:
        echo(f"Would choose the provider {provider}.")
        return
    with open_context() as ctx:
        # Installing again keeps the model that the user has picked since.
        current = ctx.chooser.current()
        kept = {"model": current.model} if current.provider == provider != "none" else {}
        reply = run(CHOOSE_MODEL, ctx, {"provider": provider} | kept)
    echo(f"Model: {(reply.model_copy(update={'note': None}) if is_explained else reply).readable()}")


def offer(client: str) -> None:
    """Once, to a person who has chosen no model. It spends their plan, so the default is no."""
    from agent_memory.agents.llm.errors import PROVIDER_NAMES
    from agent_memory.agents.llm.headless import CLIS
    from agent_memory.memory.admin.model import describe_use
    from agent_memory.records import CLIENT_PROVIDERS

    provider = next((known for known in CLIENT_PROVIDERS if known == client), None)
    record = str(Path(state_folder("install"), "model-offer.json"))
    if not (provider and _has_terminal()) or read_state(record) or not CLIS[provider].program():
        return
    with open_context(read_only=True) as ctx:
        if ctx.chooser.current().origin != "default":
            return
        model = ctx.chooser.file.model_for(provider)
    question = f"{PROVIDER_NAMES[provider]} can learn your rules from your sessions, with the model {model}."
    agreed = agrees(f"\n{question}\n{describe_use(ctx.settings, provider)}\nUse it?")
    write_state(record, {"offered": provider})
    if agreed:
        choose(provider, is_explained=True)
    else:
        echo(f"No model is chosen. `agent-memory model {provider}` chooses it later.")


def _has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()
