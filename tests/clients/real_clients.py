"""The real Codex and Gemini CLI each finish a turn, which a later session of the real Claude Code receives.

They are too large to install for every run of the tests. docs/clients.md has the command.
"""

import json
import shutil

import pytest

from tests.support.node import FOLDER

CHECK = ': "${1:?name the environment}"'
ANSWER = "The check passes. Vouchers are still open."


def program(name):
    found = shutil.which(name, path=FOLDER / "others/node_modules/.bin")
    assert found, f"{name} is not installed"
    return found


def codex(home, repo, model):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(
        f'model = "scripted"\nmodel_provider = "scripted"\ncheck_for_update_on_startup = false\n'
        f"analytics.enabled = false\n"
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{model.url}/v1"\nwire_api = "responses"\n'
        f'[projects."{repo}"]\ntrust_level = "trusted"\n'
    )
    patch = f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: check.sh\n+{CHECK}\n*** End Patch\nEND"
    # The flag stands in for the user's approval in /hooks.
    words = [program("codex"), "exec", "--sandbox", "danger-full-access", "--dangerously-bypass-hook-trust"]
    return words, {}, ("exec_command", {"cmd": patch}), lambda command: ("exec_command", {"cmd": command})


def gemini(home, repo, model):
    security = {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}}
    settings = {"security": security, "privacy": {"usageStatisticsEnabled": False}}
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text(json.dumps(settings | {"general": {"enableAutoUpdate": False}}))
    words = [program("gemini"), "--model", "gemini-2.5-pro", "--yolo", "--prompt"]
    variables = {"GEMINI_API_KEY": "scripted", "GOOGLE_GEMINI_BASE_URL": model.url}
    write = ("write_file", {"file_path": "check.sh", "content": CHECK})
    return words, variables, write, lambda command: ("run_shell_command", {"command": command})


@pytest.mark.parametrize("client", [codex, gemini])
def test_what_one_client_solved_is_recalled_in_another(
    client, cli, home, repo, model, confined, run, claude, trust, episodes
):
    words, variables, write, shell = client(home, repo, model)
    cli("install", "--client", client.__name__)
    cli("install")
    cli("add", "Never deploy on Fridays.", "--here", "--pinned")
    trust()

    def session(prompt, *turns):
        return run({"args": [*words, prompt], "env": confined | variables, "encoding": "utf-8"}, *turns)

    # Without a person, Gemini CLI's policy denies the second attempt. There, Claude Code finds what works.
    mends_it = client is codex
    steps = (write, shell("sh check.sh"), *[shell("sh check.sh test")] * mends_it, ANSWER)
    assert "Never deploy on Fridays" in session("Add a check for the cart total.", *steps)
    [episode] = episodes()
    assert episode.text.startswith(f"Asked: Add a check for the cart total.\nAnswer: {ANSWER}")
    assert episode.files == ("check.sh",)
    allowed = ("--permission-mode", "default", "--allowedTools", "Bash")
    attempts = [("Bash", {"command": command}) for command in ("sh check.sh", "sh check.sh test")]
    received = run(claude("-p", "Make the check pass.", *allowed), *attempts[: 1 if mends_it else 2])
    assert ANSWER in received and ("Worked: sh check.sh test" in received) == mends_it
    again = session("Run the check.", shell("sh check.sh"), "It fails.")
    assert "Worked: sh check.sh test" in again and "search_memories" in json.dumps(model.requests[0]["tools"])
