import pytest

from agent_memory.agents import ModelGateway
from agent_memory.config import ChoiceFile, load_settings


@pytest.fixture
def gateway(provider, environ, cleanup):
    """gateway(provider, **settings) gives the agents without a store."""

    def make(name="lmstudio", **more):
        settings = load_settings(environ | {"MEMORY_PROVIDER": name} | {key: str(value) for key, value in more.items()})
        made = ModelGateway(settings, ChoiceFile(settings).current)
        cleanup.callback(made.close)
        return made

    return make
