"""Settings as people write them."""

import json
import os

import pytest

from agent_memory.config import load_settings
from agent_memory.errors import ConfigError

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]


@pytest.fixture
def config(tmp_path):
    return tmp_path / "memory-config.json"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_dotenv_reads_the_same_however_it_was_saved(config, encoding):
    lines = ["# Café", "", "export MEMORY_PROVIDER = LM Studio", 'model="qwen:0.5b" # small', "MEMORY_DB=données/m.db"]
    config.with_name(".env").write_bytes("\r\n".join(lines).encode(encoding))
    settings = load_settings({"MEMORY_CONFIG": str(config)})
    assert (settings.provider, settings.model) == ("lmstudio", "qwen:0.5b")
    assert settings.db == str(config.parent / "données" / "m.db")


def test_the_environment_beats_the_dotenv(config):
    config.with_name(".env").write_text("MEMORY_MCP_PORT=1111\nMEMORY_MODEL_WAIT=4\n")
    folders = os.pathsep.join([str(config.parent / "a"), str(config.parent / "b")])
    settings = load_settings({"MEMORY_CONFIG": str(config), "MEMORY_MCP_PORT": "2222", "MEMORY_ALLOWED_DIRS": folders})
    assert (settings.port, settings.model_wait) == (2222, 4)
    assert [folder.name for folder in settings.allowed_dirs] == ["a", "b"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("MEMORY_MCP_PORT=eighty", "MEMORY_MCP_PORT"),
        ("MEMORY_PROVIDER=openai", "'ollama'"),
        ("A=1\nMODEL: x", "line 2"),
    ],
)
def test_a_bad_setting_is_named(config, line, named):
    config.with_name(".env").write_text(line)
    with pytest.raises(ConfigError, match=named):
        load_settings({"MEMORY_CONFIG": str(config)})


def test_the_config_file_beats_the_environment_from_the_next_call(client, config):
    for encoding in ENCODINGS:
        config.write_bytes(
            json.dumps({"Provider": "Ollama", "model": f"é-{encoding}"}, ensure_ascii=False).encode(encoding)
        )
        assert [client.stats()[field] for field in ("provider", "model")] == ["ollama", f"é-{encoding}"]
    config.write_text("{}")
    assert client.stats()["provider"] == "none"


def test_a_broken_config_keeps_the_last_good_choice_and_says_so(client, config):
    config.write_text('{"provider": "ollama", "model": "tiny"}')
    assert "note" not in client.stats()
    for broken in ('{"provider": ', "[]", '{"provider": "hal"}', '{"modle": "x"}', '{"model": 3}'):
        config.write_text(broken)
        stats = client.stats()
        assert stats["model"] == "tiny" and config.name in stats["note"]
