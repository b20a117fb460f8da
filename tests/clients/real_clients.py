"""The five real clients, against scripted models and with their other traffic switched off.

Three of them are too large to install for every run of the tests. docs/clients.md has the command.
"""

import json
import os
import shutil
from functools import partial

import pytest

from tests.support.node import FOLDER
from tests.support.scripted_clients import LONG

# The error names no word of the command. Gemini CLI asks a person before it runs one that repeats a tool's output.
CHECK = '[ -n "$1" ] || { echo "error: name the environment first" >&2; exit 1; }'
FAILS, WORKS = "sh check.sh", "sh check.sh staging"
RULE = "Never deploy on Fridays."


def program(name):
    folders = (FOLDER / "node_modules/.bin", FOLDER / "others/node_modules/.bin")
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    assert found, f"{name} is not installed"
    return found


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


class Claude:
    """Each client has the command that takes a prompt, its variables, and its model's calls."""

    name = "claude"
    unasked = ("--allowedTools", "Bash,Write")

    def __init__(self, home, repo, model):
        put(home / ".claude.json", {"projects": {repo.as_posix(): {"hasTrustDialogAccepted": True}}})
        self.words = [program("claude"), "--permission-mode", "default"]
        self.prompt = ["-p"]
        quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
        self.variables = dict.fromkeys(quiet, "1") | {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}

    def write(self, path, text):
        return "Write", {"file_path": str(path), "content": text}

    def shell(self, command):
        return "Bash", {"command": command}

    def ours(self, tool, **arguments):
        return f"mcp__agent-memory__{tool}", arguments


class Codex:
    """With a current model, which calls its tools from JavaScript."""

    name = "codex"
    unasked = ("--sandbox", "danger-full-access")
    resume = ("resume", "--last")
    model = "gpt-6.3-astra"

    def __init__(self, home, repo, model):
        put(
            home / ".codex/config.toml",
            f'model = "{self.model}"\nmodel_provider = "scripted"\ncheck_for_update_on_startup = false\n'
            f"analytics.enabled = false\nfeatures.plugins = false\n"
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{model.url}/v1"\nwire_api = "responses"\n'
            f'[projects."{repo}"]\ntrust_level = "trusted"\n',
        )
        # The flag stands in for the user's approval in /hooks.
        self.words, self.prompt = [program("codex"), "exec", "--dangerously-bypass-hook-trust"], []
        self.variables = {}

    def call(self, tool, arguments):
        return "exec", f"text(await tools.{tool}({json.dumps(arguments)}))"

    def write(self, path, text):
        return self.call("apply_patch", f"*** Begin Patch\n*** Add File: {path.name}\n+{text}\n*** End Patch")

    def read(self, path):
        return self.shell(f"cat {path.name}")

    def shell(self, command):
        return self.call("exec_command", {"cmd": command})

    def ours(self, tool, **arguments):
        return self.call(f"mcp__agent_memory__{tool}", arguments)

    def delegate(self, task):
        started = "collaboration.spawn_agent", {"task_name": "check", "message": task, "fork_turns": "none"}
        return started, ("collaboration.wait_agent", {"timeout_ms": 120_000})


class CodexWithoutCodeMode(Codex):
    model = "scripted"

    def call(self, tool, arguments):
        if tool == "apply_patch":
            return self.shell(f"apply_patch <<'END'\n{arguments}\nEND")
        return tool, arguments


class Gemini:
    name = "gemini"
    unasked = ("--allowed-tools", "run_shell_command,write_file", "--approval-mode", "auto_edit")
    resume = ("--resume", "latest")

    def __init__(self, home, repo, model):
        security = {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}}
        settings = {"security": security, "privacy": {"usageStatisticsEnabled": False}}
        put(home / ".gemini/settings.json", settings | {"general": {"enableAutoUpdate": False}})
        self.words, self.prompt = [program("gemini"), "--model", "gemini-2.5-pro"], ["--prompt"]
        self.variables = {"GEMINI_API_KEY": "scripted", "GOOGLE_GEMINI_BASE_URL": model.url}

    def write(self, path, text):
        return "write_file", {"file_path": path.name, "content": text}

    def read(self, path):
        return "read_file", {"file_path": path.name}

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def ours(self, tool, **arguments):
        return f"mcp_agent-memory_{tool}", arguments


class OpenCode:
    name = "opencode"
    unasked = ()
    resume = ("--continue",)

    def __init__(self, home, repo, model):
        provider = {"anthropic": {"options": {"baseURL": f"{model.url}/v1", "apiKey": "scripted"}}}
        settings = {"model": "anthropic/claude-sonnet-4-5", "provider": provider, "share": "disabled"}
        put(home / ".config/opencode/opencode.json", settings)
        self.words, self.prompt = [program("opencode"), "run"], []
        parts = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        # It would fetch its package of types into each folder of settings.
        self.variables = {f"OPENCODE_DISABLE_{part}": "1" for part in parts} | {"npm_config_offline": "true"}

    def write(self, path, text):
        return "write", {"filePath": str(path), "content": text}

    def read(self, path):
        return "read", {"filePath": str(path)}

    def shell(self, command):
        return "bash", {"command": command, "description": "Run it"}

    def ours(self, tool, **arguments):
        return f"agent-memory_{tool}", arguments

    def delegate(self, task):
        return [("task", {"subagent_type": "general", "prompt": task, "description": "Check"})]


class Copilot:
    name = "copilot"
    unasked = ("--allow-all-tools", "--allow-all-paths")
    resume = ("--continue",)

    def __init__(self, home, repo, model):
        put(home / ".copilot/config.json", {"trustedFolders": [str(repo)]})
        self.words, self.prompt = [program("copilot")], ["--prompt"]
        provider = {"TYPE": "anthropic", "BASE_URL": model.url, "API_KEY": "scripted"}
        self.variables = {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}
        self.variables |= {"COPILOT_MODEL": "claude-sonnet-4.5", "COPILOT_OFFLINE": "true"}
        self.variables |= {"COPILOT_AUTO_UPDATE": "false"}

    def write(self, path, text):
        return "create", {"path": str(path), "file_text": text}

    def read(self, path):
        return "view", {"path": str(path)}

    def shell(self, command):
        return "bash", {"command": command, "description": "Run it"}

    def ours(self, tool, **arguments):
        return f"agent-memory-{tool}", arguments

    def delegate(self, task):
        about = {"agent_type": "general-purpose", "name": "check", "description": "Check", "mode": "sync"}
        return [("task", about | {"prompt": task})]


@pytest.fixture
def set_up(cli, home, repo, model, confined, run):
    """set_up(kind) gives a client whose session(prompt, *turns) returns all that its model was sent."""

    def client_of(kind, *, install=True):
        client = kind(home, repo, model)
        if install:
            cli("install", "--client", client.name)

        def session(prompt, *turns, options=client.unasked):
            words = [*client.words, *options, *client.prompt, prompt]
            return run({"args": words, "env": confined | client.variables, "encoding": "utf-8"}, *turns)

        client.session = session
        return client

    return client_of


@pytest.fixture
def start(server, set_up):
    """The same, with a server that is running."""
    return set_up


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *((Claude, OpenCode), (OpenCode, Copilot), (Copilot, Codex), (Codex, Gemini), (Gemini, Claude)),
        (CodexWithoutCodeMode, Claude),
    ],
)
def test_what_one_client_solved_is_recalled_in_another(one, other, start, cli, repo, episodes):
    first, second = start(one), start(other)
    cli("add", RULE, "--pinned")
    prompt, answer = "Add a check for the cart total.", "The check passes. Vouchers are still open."
    steps = first.write(repo / "check.sh", CHECK), first.shell(FAILS), first.shell(WORKS), answer
    assert RULE in first.session(prompt, *steps)
    [episode] = episodes()
    assert episode.text.startswith(f"Asked: {prompt}\nAnswer: {answer}\n") and episode.files == ("check.sh",)
    received = second.session("Make the check pass.", second.shell(FAILS), "It fails.")
    assert answer in received and f"Worked: {WORKS}" in received
    assert len(episodes()) == 2


@pytest.mark.parametrize("kind", [Codex, Gemini, OpenCode, Copilot])
def test_a_prompt_and_a_file_bring_their_notes_once(kind, start, cli, repo, model, api):
    client = start(kind)
    (repo / "cart.py").write_text("TOTAL = 0\n")
    notes = "Refunds go through the ledger service, never through Stripe directly.", "Amounts here are whole cents."
    api.save(notes[0], project="shop")
    api.save(notes[1], project="shop", files=["cart.py"])
    # These fill the brief.
    for number in range(60):
        api.save(
            f"Decision {number}: " + f"warehouse{number} keeps its own stock list. " * 8,
            project="shop",
            kind="decision",
        )
    client.session(
        "Should refunds go through Stripe or the ledger service?", client.read(repo / "cart.py"), "The ledger."
    )
    first, *_, last = (json.dumps(one) for one in model.requests if "search_memories" in json.dumps(one))
    assert notes[0] in first and notes[1] not in first
    assert [last.count(note) for note in notes] == [1, 1]


@pytest.mark.parametrize("kind", [Codex, Gemini, OpenCode, Copilot])
def test_the_brief_comes_again_after_a_compaction(kind, start, cli, model, episodes):
    client = start(kind)
    cli("add", RULE, "--pinned")
    client.session("Count the lines.", client.shell("seq -f row%g 1900"), "There are 1,900.")
    resumed = partial(client.session, options=(*client.unasked, *client.resume))
    if kind is Copilot:
        # By itself it compacts in the background, at no time that a script could know.
        resumed("/compact", "A summary.")
    filling = [] if kind is Copilot else [client.shell(f"echo {LONG}"), *["A summary."] * (kind is Codex)]
    resumed("Now build the shop.", *filling, client.shell("make --version"), "It is built.")
    assert "row450" not in (last := json.dumps(model.requests[-1])) and last.count(RULE) == 1
    assert [one.text for one in episodes()] == [
        "Asked: Count the lines.\nAnswer: There are 1,900.",
        "Asked: Now build the shop.\nAnswer: It is built.",
    ]


@pytest.mark.parametrize("kind", [Codex, OpenCode, Copilot])
def test_a_sub_agent_gets_the_rules_and_its_work_is_the_turns(kind, start, cli, repo, model, episodes):
    client = start(kind)
    cli("add", RULE, "--pinned")
    model.prompt = "Have a check written for the cart."
    model.sub_agent[:] = client.write(repo / "check.sh", CHECK), client.shell(FAILS), client.shell(WORKS), "Written."
    client.session(model.prompt, *client.delegate("Write check.sh."), "The check is there.")
    assert any(RULE in one for one in map(json.dumps, model.requests) if model.prompt not in one)
    [episode] = episodes()
    assert episode.text.startswith(f"Asked: {model.prompt}\nAnswer: The check is there.")
    assert episode.files == ("check.sh",) and f"Worked: {WORKS}" in episode.text


@pytest.mark.parametrize("kind", [Claude, Codex, Gemini, Copilot])
def test_a_save_runs_unasked_and_forgetting_does_not(kind, start, api):
    client = start(kind)
    kept = api.save(RULE, project="shop")
    calls = client.ours("ingest_memory", text="Prices are in cents."), client.ours("forget_memory", ids=[kept])
    client.session("Tidy the notes.", *calls, "Tidied.", options=())
    texts = {api.get(id_).text for id_ in api.ids("", project="shop")}
    assert {RULE, "Prices are in cents."} <= texts


@pytest.mark.parametrize("kind", [Gemini, OpenCode, Copilot])
def test_with_the_users_own_hooks_a_save_gets_the_project_and_no_private_word(kind, start, cli, api):
    client = start(kind, install=False)
    cli("install", "--user", "--client", client.name)
    save = client.ours("ingest_memory", text="Invoices go to Zanzibarcorp by post.")
    client.session("Note how we bill <private>Zanzibarcorp</private>.", client.shell("true"), save, "Noted.")
    [note] = [api.get(id_) for id_ in api.ids("invoices post", project="shop") if api.get(id_).kind != "episode"]
    assert note.project == "shop" and "Zanzibarcorp" not in note.text


@pytest.mark.parametrize("kind", [OpenCode, Copilot])
def test_learn_reads_the_sessions_from_before_install(kind, start, cli, repo, episodes):
    client = start(kind, install=False)
    steps = client.write(repo / "check.sh", CHECK), client.shell(FAILS), client.shell(WORKS), "It passes."
    client.session('Add a "cart" check.', *steps)
    assert cli("learn", "--json").json()["unreadable_lines"] == 0
    [episode] = episodes()
    assert episode.text.startswith('Asked: Add a "cart" check.\nAnswer: It passes.') and WORKS in episode.text
    assert episode.tags == ("headless",)


def test_opencode_has_the_tools_in_the_session_that_starts_the_server(set_up):
    assert "agent-memory_search_memories" in set_up(OpenCode).session("Say hello.", "Hello.")


def test_a_command_that_gemini_cli_escaped_runs_as_it_was_recalled(start, cli, repo):
    client = start(Gemini)
    cli("add", "List the files with `ls > files.txt 2>&1`.", "--pinned")
    received = client.session("List the files.", client.shell(copied := "ls &gt; files.txt 2&gt;&1"), "Listed.")
    assert f"`{copied}`" in received and "greater-than" in received
    assert "GEMINI.md" in (repo / "files.txt").read_text()


@pytest.mark.parametrize("has_own_hooks", [False, True])
def test_copilot_running_claude_codes_hooks_gives_one_answer_or_none(has_own_hooks, start, cli, model, episodes):
    client = start(Copilot, install=False)
    client.session("Say hello.", "Hello.")
    cli("install")
    if has_own_hooks:
        cli("install", "--client", "copilot")
    cli("add", RULE, "--pinned")
    client.session("Why is the cart total too low?", client.shell("echo $((6 * 7))th"), "It skips a price.")
    last = json.dumps(model.requests[-1])
    assert "42th" in last and last.count(RULE) == len(episodes()) == has_own_hooks
