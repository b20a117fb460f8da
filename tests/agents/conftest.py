"""Every test here has a scripted provider behind its settings, and ADK already loaded."""

import pytest

from agent_memory.agents import ModelGateway
from agent_memory.agents.llm.dispatch import start_loading
from agent_memory.app import App
from agent_memory.config import ChoiceFile, load_settings
from tests.support.scripted_provider import ScriptedProvider


@pytest.fixture(scope="session")
def adk_loaded():
    for name in ("lmstudio", "ollama", "gemini"):
        start_loading(name).result()


@pytest.fixture
def provider(adk_loaded):
    with ScriptedProvider() as scripted:
        yield scripted


@pytest.fixture
def environ(environ, provider):
    return environ | provider.environ()


@pytest.fixture
def gateway(environ, cleanup):
    """gateway(provider, **settings) gives the agents without a store."""

    def make(name="lmstudio", **more):
        settings = load_settings(environ | {"MEMORY_PROVIDER": name} | {key: str(value) for key, value in more.items()})
        made = ModelGateway(settings, ChoiceFile(settings).current)
        cleanup.callback(made.close)
        return made

    return make


@pytest.fixture
def replica(environ, cleanup):
    """replica(**settings) gives the context of one more process on the same store."""
    return lambda **more: cleanup.enter_context(App(load_settings(environ | more))).context
