import codecs
import json
import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from agent_memory import Hit, IngestReply
from agent_memory.clients import CLIENTS
from agent_memory.installation.edits import File, rewritten
from agent_memory.server.tools import TOOLS
from tests.support.homes import stand_in

pytestmark = pytest.mark.usefixtures("home")

LOCAL = ".claude/settings.local.json"
LINT = {"hooks": [{"type": "command", "command": "make lint"}]}
OWN_ENTRY = {"type": "http", "url": "http://127.0.0.1:1/mcp", "headers": {"authorization": "Bearer mine"}}
BEFORE = {
    "nothing": {},
    "one line each": {
        ".mcp.json": json.dumps({"mcpServers": {"other": {"command": "other"}}}),
        ".claude/settings.json": json.dumps({"hooks": {"Stop": [LINT]}}, separators=(",", ":")),
        "AGENTS.md": "# Rules\n\nBe brief.",
    },
    "from Windows": {
        ".mcp.json": codecs.BOM_UTF8 + b'{\r\n\t"mcpServers": {\r\n\t\t"caf\\u00e9": { "n": 1.50 }\r\n\t}\r\n}\r\n',
        "CLAUDE.md": "# Règles\r\n".encode("utf-16"),
    },
    "another encoding": {"CLAUDE.md": "# Règles\n\n\n".encode("cp1252")},
    "blank files": {".mcp.json": "", ".claude/settings.json": "{ }\n", "CLAUDE.md": "", ".claude/agents/": None},
    "empty containers": {
        ".mcp.json": '{"mcpServers": {}}',
        ".claude/settings.json": '{\n    "hooks": {"Stop": []},\n    "enabledMcpjsonServers": []\n}\n',
    },
    "an entry and an approval of their own": {
        ".mcp.json": json.dumps({"mcpServers": {"agent-memory": OWN_ENTRY}}, indent=2),
        ".claude/settings.json": '{"enabledMcpjsonServers": ["agent-memory", "other"]}',
    },
    "a stdio entry of their own": {".mcp.json": '{"mcpServers": {"agent-memory": {"command": "agent-memory"}}}'},
    "a sub-agent with one of our names": {".claude/agents/memory-mapper.md": "---\nname: memory-mapper\n---\nMine.\n"},
}


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name if content is None else (folder / name).parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def tree(folder):
    paths = [path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts]
    return {path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None for path in paths}


def entry(file):
    return json.loads(file.read_bytes())["mcpServers"]["agent-memory"]


def project_of(folder):
    return entry(folder / ".mcp.json")["url"].partition("project=")[2]


def commands(settings):
    hooks = json.loads(settings.read_bytes())["hooks"]
    return {
        event: [hook.get("command") or hook["url"] for group in hooks[event] for hook in group["hooks"]]
        for event in hooks
    }


@pytest.mark.parametrize("files", BEFORE.values(), ids=BEFORE)
def test_install_is_idempotent_and_uninstall_gives_back_every_byte(cli, repo, files):
    lay_out(repo, files)
    before = tree(repo)
    assert "Would" in cli("install", "--dry-run").out
    assert tree(repo) == before

    cli("install", MEMORY_TOKEN="t")
    once = tree(repo)
    assert all(event in commands(repo / LOCAL)[event][-1] for event in CLIENTS["claude"].events)
    assert entry(repo / ".mcp.json")
    assert "Already installed" in cli("install", MEMORY_TOKEN="t").out
    cli("uninstall", "--dry-run")
    assert tree(repo) == once

    cli("uninstall")
    assert tree(repo) == before
    assert "Nothing" in cli("uninstall").out
    assert tree(repo) == before


OTHER_CLIENTS = {
    "codex, new": ("codex", {}),
    "codex, in use": (
        "codex",
        {
            ".codex/config.toml": '# Mine.\r\nmodel = "x"\r\n\r\n[mcp_servers.other]\r\ncommand = "other"  # Why.\r\n',
            ".codex/hooks.json": json.dumps({"hooks": {"Stop": [LINT]}}),
            "AGENTS.md": "Be brief.\n",
        },
    ),
    "codex, with an entry": (
        "codex",
        {".codex/config.toml": '[mcp_servers.agent-memory]\nurl = "http://127.0.0.1:1/mcp"\n'},
    ),
    "gemini, new": ("gemini", {}),
    "gemini, with comments": (
        "gemini",
        {
            ".gemini/settings.json": '// Mine.\n{\n  /* a */ "ui": {"x": "//y"},\n'
            '  // b\n  "hooks": {"enabled": true} // c\n}\n'
        },
    ),
    "opencode, new": ("opencode", {}),
    "opencode, with comments and trailing commas": (
        "opencode",
        {
            "opencode.jsonc": '{\n  "mcp": {\n    // b\n  },\n  "plugin": ["a,]",], // c\n}\n',
            ".opencode/plugins/mine.js": "",
            "CLAUDE.md": "Be brief.\n",
        },
    ),
    "opencode, with an entry": (
        "opencode",
        {".opencode/opencode.json": '{"mcp": {"agent-memory": {"type": "remote", "url": "http://127.0.0.1:1/mcp"}}}'},
    ),
    "copilot, new": ("copilot", {}),
    "copilot, with servers that a .mcp.json would hide": (
        "copilot",
        {".github/mcp.json": '{"mcpServers": {"other": {"command": "other"}}}', ".github/copilot-instructions.md": ""},
    ),
}


@pytest.mark.parametrize(("client", "files"), OTHER_CLIENTS.values(), ids=OTHER_CLIENTS)
def test_another_client_is_wired_in_and_taken_out_to_the_byte(cli, repo, home, client, files):
    lay_out(repo, files)
    before = tree(repo)
    assert "are captured" in cli("install", "--client", client).out
    written = b"".join(filter(None, tree(repo).values())).decode()
    assert f"hook Stop --client {client} " in " ".join(re.findall(r"[\w-]+", written))
    assert "agent-memory:start" in written
    assert len(re.findall(r'url"?(?: =|:) "http://127.0.0.1:\d+/mcp\?project=shop"', written)) == 1
    assert written.count("// b") == ("// b" in str(files))
    # Each of these would hide the user's own file from the client.
    assert not ("CLAUDE.md" in files and (repo / "AGENTS.md").exists())
    assert not (".github/mcp.json" in files and (repo / ".mcp.json").exists())
    assert "Already installed" in cli("install", "--client", client).out
    cli("uninstall", "--client", client)
    assert tree(repo) == before and not (home / ".copilot").exists()


@pytest.mark.parametrize("client", CLIENTS)
def test_the_users_own_settings_are_wired_in_and_taken_out(cli, repo, home, client):
    cli("install", "--user", "--client", client)
    assert not tree(repo) and f"{CLIENTS[client].title}'s hooks can run" in cli("doctor", check=False).out
    cli("uninstall", "--user", "--client", client)
    assert not [name for name, content in tree(home).items() if b"agent-memory" in (content or b"")]


@pytest.mark.parametrize("leaving", [("claude", "copilot"), ("copilot", "claude")])
@pytest.mark.parametrize("coming", [("claude", "copilot"), ("copilot", "claude")])
def test_claude_code_and_copilot_share_one_entry_and_no_hook_that_copilot_refuses(cli, repo, coming, leaving):
    for client in coming:
        cli("install", "--client", client)
    assert all(line.endswith("--start --capture ; exit 0") for [line] in commands(repo / LOCAL).values())
    assert all("Already installed" in cli("install", "--client", client).out for client in coming)
    cli("uninstall", "--client", leaving[0])
    assert project_of(repo) == "shop"
    cli("uninstall", "--client", leaving[1])
    assert tree(repo) == {}


def test_settings_that_only_opencode_itself_has_added_to_go_with_the_rest(cli, repo):
    cli("install", "--client", "OpenCode")
    settings = repo / "opencode.json"
    settings.write_text(settings.read_text().replace("{", '{\n  "$schema": "https://opencode.ai/config.json",', 1))
    cli("uninstall", "--client", "opencode")
    assert tree(repo) == {}


def test_a_bare_install_names_the_other_clients_that_it_finds(cli, repo, home, tmp_path):
    lay_out(home, {".codex/": None, ".config/opencode/": None, ".gemini/": None})
    assert "on this machine too" not in cli("install", "--client", "gemini").out
    offered = re.findall(r"`agent-memory install --client (\w+)`", cli("install", PATH=tmp_path).out)
    assert offered == ["codex", "opencode"]


@pytest.mark.parametrize("client", ["claude", "codex", "gemini", "copilot"])
def test_only_the_tools_that_read_or_add_are_pre_approved(cli, repo, client):
    assert "only read or add memories without asking" in cli("install", "--client", client).out
    written = Path(CLIENTS[client].approvals_file(str(repo))).read_text()
    approved = {name for name in TOOLS if name in written}
    assert approved == {name for name, tool in TOOLS.items() if tool.operation.effect != "changes"}


def test_geminis_approvals_stay_until_the_last_repository_is_uninstalled(cli, repo, home, tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    policy = home / ".gemini/policies/agent-memory.toml"
    for command, folder, rules in (("install", repo, 1), ("install", other, 2), ("uninstall", repo, 1)):
        monkeypatch.chdir(folder)
        cli(command, "--client", "gemini")
        assert policy.read_text().count("search_memories") == rules
    monkeypatch.chdir(other)
    cli("uninstall", "--client", "gemini")
    assert not policy.exists()


def test_the_user_is_told_when_a_new_mcp_json_hides_copilots_servers(cli, repo):
    lay_out(repo, {".github/mcp.json": "{}"})
    assert ["Copilot CLI ignores" in cli("install").out for _ in range(2)] == [True, False]


def test_what_the_user_has_approved_or_restricted_stays_so(cli, repo):
    own = {
        LOCAL: '{"permissions": {"allow": ["mcp__agent-memory__search_memories"], "deny": []}}',
        ".codex/config.toml": '[mcp_servers.agent-memory]\nurl = "http://127.0.0.1:1/mcp"\n\n'
        '[mcp_servers.agent-memory.tools.ingest_memory]\napproval_mode = "prompt"\n',
    }
    lay_out(repo, own)
    before = tree(repo)
    for client in ("claude", "codex"):
        cli("install", "--client", client)
    assert (repo / LOCAL).read_text().count("search_memories") == 1
    assert (repo / ".codex/config.toml").read_text().count('"approve"') == 7
    for client in ("claude", "codex"):
        cli("uninstall", "--client", client)
    assert tree(repo) == before


def test_gemini_gets_its_own_event_names_milliseconds_and_no_deprecated_key(cli, repo):
    lay_out(repo, {".gemini/settings.json": '{"mcpServers": {"agent-memory": {"httpUrl": "http://127.0.0.1:1/mcp"}}}'})
    cli("install", "--client", "Gemini CLI")
    settings = repo / ".gemini/settings.json"
    assert entry(settings) == {"type": "http", "url": "http://127.0.0.1:1/mcp?project=shop"}
    assert json.loads(settings.read_text())["hooks"]["AfterAgent"][0]["hooks"][0]["timeout"] == 20_000
    cli("uninstall", "--client", "gemini")
    assert entry(settings) == {"httpUrl": "http://127.0.0.1:1/mcp"}


def test_instructions_that_two_clients_share_stay_until_both_are_gone(cli, repo):
    for client in ("codex", "claude"):
        cli("install", "--client", client)
    cli("uninstall", "--client", "codex")
    assert "agent-memory:start" in (repo / "AGENTS.md").read_text()
    cli("uninstall")
    assert tree(repo) == {}


def test_the_first_releases_hooks_are_upgraded_and_a_choice_against_capture_is_kept(cli, repo):
    old = {"hooks": [{"type": "command", "command": "/old/agent-memory hook Stop", "timeout": 10}]}
    lay_out(repo, {".claude/settings.local.json": json.dumps({"hooks": {"Stop": [old]}})})
    local = repo / ".claude/settings.local.json"
    assert "MEMORY_CAPTURE=off" in cli("install").out
    assert [command.partition(" hook ")[2] for command in commands(local)["Stop"]] == [
        "Stop --start --capture ; exit 0"
    ]
    assert set(commands(local)) == set(CLIENTS["claude"].events) and not (repo / ".claude/settings.json").exists()
    cli("install", "--no-capture")
    assert "not captured" in cli("install").out and "--capture" not in local.read_text()


@pytest.mark.parametrize("place", ["shop/.claude/settings.json", "home/.claude/settings.json"])
def test_uninstall_finds_hooks_that_were_moved(cli, repo, tmp_path, place):
    cli("install")
    (tmp_path / place).parent.mkdir(exist_ok=True)
    (repo / LOCAL).rename(tmp_path / place)
    cli("uninstall")
    assert not [path for path in tmp_path.rglob("settings*.json") if "hook" in path.read_text()]


def test_this_machines_hooks_stay_out_of_git_and_a_tool_call_starts_no_process(cli, repo, git, environ):
    old = {
        "matcher": "Read",
        "hooks": [{"type": "command", "command": "/old/agent-memory hook PreToolUse --max-tokens 90"}],
    }
    lay_out(repo, {".claude/settings.json": json.dumps({"hooks": {"PreToolUse": [old], "Stop": [LINT]}})})
    excluded = (repo / ".git/info/exclude").read_bytes()
    cli("install")
    assert commands(repo / ".claude/settings.json") == {"Stop": ["make lint"]}
    url = f"http://127.0.0.1:{environ['MEMORY_MCP_PORT']}/hooks?event=PreToolUse&start=1&max_tokens=90"
    assert commands(repo / LOCAL)["PreToolUse"] == [url]
    assert "Already installed" in cli("install").out
    git(repo, "add", "-A")
    assert LOCAL not in subprocess.check_output(["git", "ls-files"], text=True)
    cli("uninstall")
    assert (repo / ".git/info/exclude").read_bytes() == excluded


@pytest.mark.skipif(os.name == "nt", reason="the stand-in is a shell script")
def test_hooks_that_a_team_has_committed_stay_portable(cli, repo, git, tmp_path, monkeypatch):
    shared, path = repo / ".claude/settings.json", os.environ["PATH"]
    stand_in(tmp_path / "bin", "agent-memory", monkeypatch)
    cli("install", "--shared")
    assert all(line.startswith("agent-memory hook") for [line] in commands(shared).values())
    git(repo, "add", "-A")
    assert "Already installed" in cli("install").out
    assert list(json.loads((repo / LOCAL).read_text())) == ["permissions"] and "permissions" not in shared.read_text()
    assert LOCAL not in subprocess.check_output(["git", "ls-files"], text=True)

    committed = shared.read_bytes()
    cli("install", PATH=path)
    assert shared.read_bytes() == committed and commands(repo / LOCAL)["Stop"][0].startswith("/")


@pytest.mark.skipif(os.name == "nt", reason="it runs sh")
@pytest.mark.parametrize("client", [name for name, client in CLIENTS.items() if not client.plugin_file])
def test_a_hook_whose_program_is_gone_blocks_nothing(cli, repo, client):
    cli("install", "--client", client)
    [settings] = [path for path in repo.glob(".*/**/*.json") if "SessionStart" in path.read_text()]
    lines = [line for [line] in commands(settings).values() if not line.startswith("http")]
    for line in lines:
        done = subprocess.run(f"/gone/{line}", shell=True, capture_output=True)
        assert (done.returncode, done.stdout) == (0, b"")
    assert len(lines) >= 4


@pytest.mark.parametrize(("client", "key"), [("codex", "commandWindows"), ("gemini", "command")])
def test_on_windows_codex_and_gemini_get_a_line_for_powershell(cli, repo, monkeypatch, client, key):
    monkeypatch.setattr("agent_memory.installation.hook_forms.os", SimpleNamespace(name="nt", environ={}))
    monkeypatch.setattr("agent_memory.installation.plan.portable_command", lambda: ["C:/O'Neil tools/agent-memory.exe"])
    cli("install", "--client", client)
    [settings] = [path for path in repo.glob(".*/**/*.json") if "SessionStart" in path.read_text()]
    [hook] = (content := json.loads(settings.read_text()))["hooks"]["SessionStart"][0]["hooks"]
    assert "args" not in hook and hook[key].startswith("& 'C:/O''Neil tools/agent-memory.exe' hook SessionStart ")
    assert "Already installed" in cli("install", "--client", client).out

    content["hooks"] = {
        "SessionStart": [{"hooks": [{"type": "command", "command": "agent-memory", "args": ["hook", "Stop"]}]}]
    }
    settings.write_text(json.dumps(content))
    assert "block every prompt" in cli("doctor", check=False).out


def test_uninstall_keeps_what_was_added_since(cli, repo):
    cli("install")
    settings = json.loads((repo / LOCAL).read_text())
    settings["hooks"]["Stop"][0]["hooks"] += LINT["hooks"]
    (repo / LOCAL).write_text(json.dumps(settings | {"model": "opus"}))
    (repo / "CLAUDE.md").write_text(f"Above.\n\n{(repo / 'CLAUDE.md').read_text()}\nBelow.\n")
    mapper = repo / ".claude/agents/memory-mapper.md"
    mapper.write_text(mapper.read_text().replace("haiku", "opus"))

    assert "Kept your own memory-mapper.md" in cli("uninstall").out
    assert json.loads((repo / LOCAL).read_text()) == {"hooks": {"Stop": [LINT]}, "model": "opus"}
    assert (repo / "CLAUDE.md").read_text() == "Above.\n\nBelow.\n"
    assert list(mapper.parent.iterdir()) == [mapper]


def test_another_machines_install_can_be_taken_out(cli, repo, tmp_path):
    cli("install")
    for path in (repo / ".claude/agents").iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    elsewhere = {"MEMORY_CONFIG": tmp_path / "elsewhere" / "memory-config.json"}
    assert "Already installed" in cli("install", **elsewhere).out
    cli("uninstall", **elsewhere)
    assert tree(repo) == {}


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        (".mcp.json", '{"mcpServers": {},}', "line 1"),
        (".mcp.json", "[]", "not a JSON object"),
        (".mcp.json", '{"mcpServers": []}', '"mcpServers"'),
        (".claude/settings.json", "{\n// a comment\n}", "line 2"),
        (LOCAL, '{"hooks": {"Stop": {}}}', '"Stop"'),
        ("AGENTS.md", "<!-- agent-memory:start -->\nMy own words.\n", "once each"),
        (".claude/agents", "a file", "cannot be"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_refused_and_nothing_changes(cli, repo, name, content, said):
    lay_out(repo, {name: content})
    before = tree(repo)
    refused = cli("install", check=False)
    assert refused.code == 1 and said in refused.err and name.rpartition("/")[2] in refused.err
    assert tree(repo) == before


def test_a_failed_write_takes_back_the_earlier_ones(cli, repo):
    (repo / "CLAUDE.md").symlink_to(repo / ".mcp.json" / "below-a-file")
    assert "CLAUDE.md cannot be written" in cli("install", check=False).err
    assert not [path for path in tree(repo).values() if path]


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ({}, "CLAUDE.md"),
        ({"AGENTS.md": "a\n"}, "AGENTS.md"),
        ({"AGENTS.md": "a\n", "CLAUDE.md": "c\n"}, "CLAUDE.md"),
        ({"AGENTS.md": "a\n", ".claude/CLAUDE.md": "c\n"}, ".claude/CLAUDE.md"),
        ({"AGENTS.md": "a\n", "CLAUDE.md": "@AGENTS.md\n"}, "AGENTS.md"),
    ],
)
def test_the_block_goes_into_a_file_that_claude_code_reads(cli, repo, files, chosen):
    lay_out(repo, files)
    cli("install")
    assert [name for name, content in tree(repo).items() if b"agent-memory:start" in (content or b"")] == [chosen]


def test_a_linked_file_stays_a_link(cli, repo):
    lay_out(repo, {"AGENTS.md": "Be brief.\n"})
    (repo / "CLAUDE.md").symlink_to("AGENTS.md")
    cli("install")
    assert (repo / "CLAUDE.md").read_text().count("agent-memory:start") == 1
    cli("uninstall")
    assert (repo / "CLAUDE.md").is_symlink() and (repo / "CLAUDE.md").read_text() == "Be brief.\n"


def test_repositories_with_one_name_get_different_projects(cli, new_repo, monkeypatch):
    folders = []
    for name in ("a/api", "b/API", "c/b/api"):
        folders.append(new_repo(name))
        cli("install")
    projects = [project_of(folder) for folder in folders]
    assert projects[:2] == ["api", "b-api"] and len(set(projects)) == 3

    monkeypatch.chdir(folders[1])
    cli("uninstall")
    cli("install")
    assert project_of(folders[1]) == "b-api"


def test_clones_of_one_remote_share_a_project_and_its_password_is_not_kept(cli, new_repo, tmp_path):
    remotes = ["git@example.com:acme/api.git", "https://me:hunter2@example.com/Acme/api", "git@example.com:rival/api"]
    projects = []
    for number, remote in enumerate(remotes):
        folder = new_repo(f"{number}/api", remote)
        cli("install")
        projects.append(project_of(folder))
    assert projects == ["api", "api", "rival-api"]
    assert [path for path in tmp_path.rglob("*.json") if "hunter2" in path.read_text()] == []


def test_a_subfolder_and_a_worktree_install_the_same_project(cli, repo, git, monkeypatch):
    lay_out(repo, {"src/deep/": None})
    monkeypatch.chdir(repo / "src/deep")
    cli("install", "--project", "Web & Shop")
    assert project_of(repo) == "web%20%26%20shop"
    git(repo, "commit", "--allow-empty", "-m", "first")
    git(repo, "worktree", "add", "../feature")
    monkeypatch.chdir(repo.parent / "feature")
    cli("install")
    assert project_of(repo.parent / "feature") == project_of(repo)


def test_a_remote_url_is_installed_with_the_tokens_name_and_never_its_value(cli, repo, tmp_path):
    done = cli("install", "--url", "https://memory.example.com", MEMORY_TOKEN="very-secret")
    assert entry(repo / ".mcp.json") == {
        "type": "http",
        "url": "https://memory.example.com/mcp?project=shop",
        "headers": {"Authorization": "Bearer ${MEMORY_TOKEN}"},
    }
    assert "very-secret" not in done.out + str(tree(tmp_path))
    assert "Already installed" in cli("install").out
    assert "unencrypted" in cli("install", "--url", "http://memory.example.com/team/mcp?project=other").out
    assert entry(repo / ".mcp.json")["url"] == "http://memory.example.com/team/mcp?project=other"


@pytest.mark.parametrize("url", ["example.com", "ftp://x/", "http://x:port/", "https://me:pw@x/", "http://x/a b", ""])
def test_a_url_that_cannot_be_used_is_refused(cli, repo, url):
    refused = cli("install", "--url", url, check=False)
    assert refused.code == 1 and "--url" in refused.err and "pw" not in refused.err
    assert tree(repo) == {}


def test_a_user_install_touches_only_the_home_folder(cli, repo, home, environ):
    lay_out(
        home, {".claude.json": '{\n  "numStartups": 4,\n  "mcpServers": {\n    "x": {"env": {"KEY": "k3y"}}\n  }\n}'}
    )
    before = tree(home)
    assert "numStartups" not in cli("install", "--user", "--dry-run").out
    cli("install", "--user")
    url = f"http://127.0.0.1:{environ['MEMORY_MCP_PORT']}/mcp"
    assert entry(home / ".claude.json")["url"] == url
    assert commands(home / ".claude/settings.json")["Stop"][0].endswith(
        f"hook Stop --user --url {url} --start --capture ; exit 0"
    )
    assert "enabledMcpjsonServers" not in (home / ".claude/settings.json").read_text()
    assert tree(repo) == {}
    cli("uninstall", "--user")
    assert tree(home) == before


def test_a_user_install_follows_claude_config_dir(cli, home, tmp_path):
    cli("install", "--user", CLAUDE_CONFIG_DIR=tmp_path / "work")
    assert {".claude.json", "settings.json", "CLAUDE.md", "agents"} == {p.name for p in (tmp_path / "work").iterdir()}
    assert os.name == "nt" or (tmp_path / "work/.claude.json").stat().st_mode & 0o777 == 0o600
    assert tree(home) == {}


def test_the_home_folder_is_not_taken_for_a_repository(cli, home, monkeypatch):
    monkeypatch.chdir(home)
    assert "--user" in cli("install", check=False).err


@pytest.mark.skipif(os.name == "nt", reason="the stand-in is a shell script")
def test_hooks_use_the_bare_name_once_it_is_on_the_path_and_keep_the_users_budget(cli, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    cli("install")
    settings = repo / LOCAL
    assert commands(settings)["Stop"][0].startswith("/")
    settings.write_text(settings.read_text().replace("hook SessionStart", "hook SessionStart --max-tokens 300"))
    stand_in(tmp_path / "bin", "agent-memory", monkeypatch)
    cli("install")
    assert commands(settings)["SessionStart"] == [
        "agent-memory hook SessionStart --start --capture --max-tokens 300 ; exit 0"
    ]


@pytest.mark.parametrize("options", [(), ("--url", "https://memory.example.com/mcp")])
def test_the_settings_of_other_clients_parse_and_name_the_project(cli, repo, options):
    assert "Cursor" not in cli("install", *options).out
    printed = dict(re.findall(r"^(\w[\w ]+), in .*:\n((?:.+\n)+)", cli("install", "--others").out, re.MULTILINE))
    url = entry(repo / ".mcp.json")["url"]
    assert json.loads(printed["Cursor"])["mcpServers"]["agent-memory"]["url"] == url
    assert json.loads(printed["VS Code"])["servers"]["agent-memory"]["url"] == url
    assert (url if options else "shop") in json.loads(printed["Claude Desktop"])["mcpServers"]["agent-memory"]["args"]
    assert all(("TOKEN" in text) == bool(options) for text in printed.values())


def test_sub_agents_and_the_block_name_only_real_tools_and_arguments(cli, repo):
    cli("install")
    definitions = {path.stem: path.read_text() for path in (repo / ".claude/agents").iterdir()}
    assert len(definitions) == 4
    for name, text in definitions.items():
        _, front, body = text.split("---\n", 2)
        fields = yaml.safe_load(front)
        assert fields["name"] == name and fields["description"]
        tools = set(re.findall(r"mcp__agent-memory__(\w+)", fields["tools"]))
        arguments = {argument for tool in tools for argument in TOOLS[tool].operation.request.model_fields}
        assert tools <= set(re.findall(r"`(\w+)`", body)) <= tools | arguments
        assert set(re.findall(r"\bmemory-[a-z-]+", body)) <= set(definitions)
    known = {
        *TOOLS,
        *TOOLS["ingest_memory"].operation.request.model_fields,
        *TOOLS["update_memory"].operation.request.model_fields,
    }
    consolidate = TOOLS["consolidate_memories"].operation
    known |= {
        *IngestReply.model_fields,
        *Hit.model_fields,
        *consolidate.request.model_fields,
        *consolidate.reply.model_fields,
    }
    assert set(re.findall(r"`(\w+)`", (repo / "CLAUDE.md").read_text())) <= known


VALUES = st.recursive(
    st.none() | st.integers() | st.text('ab"\\{[,: é\n', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from('abc"é'), inner, max_size=3),
    max_leaves=12,
)
OBJECTS = st.dictionaries(st.sampled_from("abc"), VALUES)
LAYOUTS = st.fixed_dictionaries(
    {"indent": st.sampled_from([None, 0, 2, "\t"]), "separators": st.sampled_from([(",", ":"), (" , ", " : ")])}
)


@given(OBJECTS, OBJECTS, LAYOUTS)
def test_rewritten_json_says_what_it_was_asked_to(old, new, layout):
    assert json.loads(rewritten(json.dumps(old, **layout), new)) == new


@given(OBJECTS, VALUES, LAYOUTS)
def test_adding_to_json_and_taking_it_out_gives_back_the_text(old, added, layout):
    text = json.dumps({"list": [old], "object": old}, **layout)
    grown = rewritten(text, {"list": [old, added], "object": old | {"ours": added}, "more": added})
    assert rewritten(grown, json.loads(text)) == text


GAPS = st.sampled_from(["", " ", "\n  ", "\r\n", " // NOTE, a }\n  ", " /* NOTE */ ", "\n  // NOTE\n  "])


@given(st.lists(st.tuples(GAPS, GAPS), max_size=3), GAPS, st.booleans(), st.sets(st.integers(0, 4)))
def test_no_comment_is_lost_whichever_members_come_and_go(gaps, last, has_comma, kept):
    members = ",".join(f'{before}"{number}": 1{after}' for number, (before, after) in enumerate(gaps))
    file = File(Path("missing.jsonc"), comments=True)
    file.text = text = "{" + members + "," * (has_comma and bool(gaps)) + last + "}"
    file.set_content(wanted := {str(number): 1 for number in sorted(kept)})
    assert file.content() == wanted and file.text.count("NOTE") == text.count("NOTE")


def test_a_comment_stays_on_the_line_that_it_is_about():
    text = '{\n  "a": 1, // Why.\n}\n'
    grown = rewritten(text, {"a": 1, "b": 2})
    assert grown == '{\n  "a": 1, // Why.\n  "b": 2,\n}\n' and rewritten(grown, {"a": 1}) == text
