"""The plugin's files that follow from what `install` writes. `python -m tests.installation.plugin` writes them anew."""

import json

from agent_memory.clients import CLIENTS
from agent_memory.installation.hook_forms import HookForm
from agent_memory.installation.instructions import sub_agents
from tests.support.pages import ROOT

FOLDER = ROOT / "plugin"
TOOL_PREFIX = "mcp__plugin_agent-memory_agent-memory__"
URL = "http://127.0.0.1:${MEMORY_MCP_PORT:-8765}/mcp"
MISSING = {"systemMessage": "The agent-memory plugin needs the agent-memory command on the PATH. Its README says how."}


def derived_files():
    options = {"plugin": True, "url": "URL", "start": True, "capture": True}
    hooks = HookForm(client=CLIENTS["claude"], program=["agent-memory"], options=options).groups()
    for event, group in hooks.items():
        [hook] = group["hooks"]
        otherwise = f"{{ echo '{json.dumps(MISSING)}'; exit 0; }}" if event == "SessionStart" else "exit 0"
        hook["command"] = f"command -v agent-memory >/dev/null || {otherwise}; " + hook["command"].replace(
            "URL", f'"{URL}"'
        )
    entry = {"type": "http", "url": URL, "headersHelper": "agent-memory hook Connect"}
    settings = {
        "hooks/hooks.json": {"hooks": {event: [group] for event, group in hooks.items()}},
        ".mcp.json": {"mcpServers": {"agent-memory": entry}},
    }
    files = {name: json.dumps(content, indent=2) + "\n" for name, content in settings.items()}
    for name, text in sub_agents().items():
        _, front, body = text.rpartition("\n<!-- ")[0].split("---\n", 2)
        front = front.replace("mcp__agent-memory__", TOOL_PREFIX)
        files[f"agents/{name}"] = f"---\n{front}---\n{body.replace(' memory-', ' agent-memory:memory-')}"
    return files


if __name__ == "__main__":
    for name, text in derived_files().items():
        (FOLDER / name).parent.mkdir(exist_ok=True)
        (FOLDER / name).write_text(text)
