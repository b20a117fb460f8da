import json
import re
import subprocess

from agent_memory import __version__
from agent_memory.server.tools import TOOLS
from tests.installation.plugin import FOLDER, MISSING, TOOL_PREFIX, derived_files


def test_the_plugin_is_in_step_with_install():
    assert {name: (FOLDER / name).read_text() for name in derived_files()} == derived_files()
    assert json.loads((FOLDER / ".claude-plugin/plugin.json").read_text())["version"] == __version__
    named = {name for path in FOLDER.rglob("*.md") for name in re.findall(r"mcp__[\w-]+", path.read_text())}
    assert named and named <= {TOOL_PREFIX + tool for tool in TOOLS}


def test_without_the_command_the_user_is_told_at_the_start_and_no_hook_fails():
    for event, [group] in json.loads((FOLDER / "hooks/hooks.json").read_text())["hooks"].items():
        done = subprocess.run(
            group["hooks"][0]["command"], shell=True, env={"PATH": ""}, capture_output=True, check=True
        )
        assert json.loads(done.stdout or "null") == (MISSING if event == "SessionStart" else None)
