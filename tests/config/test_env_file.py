import pytest

from agent_memory.config import ChoiceFile, load_settings
from agent_memory.errors import ConfigError


@pytest.fixture
def dotenv(write):
    def load(text, **environ):
        return load_settings(environ | {"MEMORY_CONFIG": str(write(".env", text).with_name("memory-config.json"))})

    return load


@pytest.mark.parametrize(
    "text",
    [
        "```dotenv\nMEMORY_MODEL_WAIT=2.5\nMODEL=small\n```\n",
        "# wait\nmemory_model_wait = 2.5\nexport MODEL=“small”\n",
        'MEMORY_MODEL_WAIT = "2.5"\n\ufeffMODEL=‘small’\n',
        "SIZE=small\nMODEL=large\nMODEL=${SIZE}\nMEMORY_MODEL_WAIT=${WAIT:-2.5}\nOTHER=${UNSET}\n",
    ],
)
def test_a_dotenv_is_read_as_people_type_it(dotenv, text):
    settings = dotenv(text)
    assert (settings.model_wait, settings.model) == (2.5, "small")


def test_paths_and_passwords_in_a_dotenv_keep_their_characters(dotenv, tmp_path):
    for written in (r'"C:\new\table\"', r"'C:\new\table\'", r'"C:\\new\\table\\"', "C:\\new\\table\\"):
        assert dotenv(f"MEMORY_EMBEDDING_MODEL={written} # here\nMODEL='x'").embedding_model == "C:\\new\\table\\"
    for home in ("$HOME", "${HOME}", "%HOME%"):
        assert dotenv(f"MEMORY_INBOX={home}/inbox", HOME=str(tmp_path)).inbox == tmp_path / "inbox"
    url = "postgresql://me:$ecret/%41%@db/memory"
    assert dotenv(f"MEMORY_DB={url}").db == url


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("MEMORY_MODEL_WAIT=1,500", "MEMORY_MODEL_WAIT='1,500' cannot be used"),
        ("\n\nMEMORY_DB=${DATA}/memory.db", "line 3, uses the variable DATA"),
        ("MEMORY_PROVIDER:ollama", "line 1, is not NAME=value"),
        ("MODEL=a\nset MEMORY_DB=b.db", "line 2, is not NAME=value"),
        ('$env:MEMORY_DB = "b.db"', "line 1, is not NAME=value"),
        (bytes(range(256)), ".env is not text"),
    ],
)
def test_a_dotenv_that_is_in_doubt_names_the_cause(dotenv, text, cause):
    with pytest.raises(ConfigError, match=cause):
        dotenv(text)


def test_a_misspelt_setting_is_pointed_out(dotenv, caplog):
    dotenv("MEMORY_PROVDER=ollama\nOPENAI_API_KEY=x\n")
    assert len(caplog.records) == 1 and "Did you mean MEMORY_PROVIDER?" in caplog.text


@pytest.mark.parametrize(
    ("text", "model", "problem"),
    [
        ('```json\n{\n  // Mine\n  "Provider": "Ollama", /* x */ "model": "a//b",\n}\n```', "a//b", ""),
        ("{“provider”: “ollama”, “model”: “a”}", "a", ""),
        ("{'provider': 'ollama', 'model': 'a'}", "", "line 1 is not valid JSON"),
        ('{"provider": "ollama", "model": "a", "colour": 1}', "a", "without its key 'colour'"),
        ('{"provider": "ollama", "model_name": "a"}', "", "not applied: it has the key 'model_name'"),
        ('{"provider": "ollama",\n"model": "a', "", "line 2 is not valid JSON"),
        (bytes(range(256)), "", "not applied: it is not text"),
    ],
)
def test_the_config_file_is_applied_or_says_why_not(dotenv, write, text, model, problem):
    write("memory-config.json", text)
    choice = ChoiceFile(dotenv("MEMORY_PROVIDER=none")).current()
    assert choice.model == model and (problem in choice.problem if problem else choice.problem is None)
