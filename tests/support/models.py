"""Fixtures: a scripted provider in the settings, and embedding models that are missing or copied."""

import asyncio
import shutil

import pytest

from agent_memory.agents import process, scheduling
from agent_memory.embedding import DEFAULT_MODEL
from agent_memory.embedding.onnx import locate
from tests.support.scripted_provider import ScriptedProvider


@pytest.fixture(scope="session")
def adk_loaded():
    """For the whole run, so that no test's deadline is spent on loading."""
    process.IDLE_SECONDS = 3600
    for name in ("lmstudio", "ollama", "gemini"):
        asyncio.run(process.load(name))


@pytest.fixture
def provider(adk_loaded, environ, monkeypatch):
    """Chosen in the settings, so it must come before the fixtures that read them."""
    monkeypatch.setattr(scheduling, "_RETRY_SECONDS", 0.005)
    with ScriptedProvider() as scripted:
        environ |= scripted.environ()
        yield scripted


@pytest.fixture
def no_embedder(environ, tmp_path):
    """For tests that are not about vectors, which would take most of their time."""
    (tmp_path / "no-model").mkdir()
    environ["MEMORY_EMBEDDING_MODEL"] = str(tmp_path / "no-model")


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("model"), locate(DEFAULT_MODEL)
    shutil.copyfile(files.onnx, folder / "model.onnx")
    shutil.copyfile(files.tokenizer, folder / "tokenizer.json")
    return folder
