"""The clients' hooks.

`agent-memory hook` is a new process that the user waits for, so `command`, `transport` and `autostart` import only
what is quick to import. They forward the event to the local server, where the other modules handle it.
"""

# Claude Code's names. Each client says which of them it has, and what it calls them.
EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "SubagentStart",
    "PreCompact",
    "Stop",
    "SessionEnd",
)
# Those that come in the middle of a turn, often, and perhaps from a sub-agent.
DURING_A_TURN = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "SubagentStart")
# Not a client's event: Claude Code's `headersHelper` and OpenCode's plugin run it, and connect once it has ended.
CONNECT = "Connect"
# Tells our hooks from the user's, however the program is named and quoted.
HOOK_COMMAND = rf"""(?:^|[\s/\\'"])agent[-_]memory(?:\.(?i:exe))?['"]? hook (?:{"|".join((*EVENTS, CONNECT))})\b"""
# Ends each installed command, in sh and in PowerShell. Some clients block the prompt when a hook's program is missing.
NEVER_FAIL = " ; exit 0"

# The route's body is the client's own event. The command sends its options in a header, and an http hook in the query.
PATH = "/hooks"
OPTIONS_HEADER = "X-Memory-Options"
# In the reply: what the command prints on standard error.
LOG_HEADER = "X-Memory-Log"
# `hook Connect` has the client send this header, so that the tools do not use the wrong store either.
OTHER_STORE_HEADER = "X-Memory-Other-Store"
OTHER_STORE = (
    "agent-memory is off in this session: the server on its port has another store than this session's MEMORY_DB. "
    "Run `agent-memory stop` and start again, or set another MEMORY_MCP_PORT and run `agent-memory install`."
)
# The promise is 2 s, which must also cover the interpreter's start on a busy machine.
_WAIT_SECONDS, _MAX_WAIT_SECONDS = 1.5, 600


def wait_seconds(setting: str | None) -> float:
    """From the value of MEMORY_HOOK_WAIT."""
    try:
        seconds = float(setting or "")
    except ValueError:
        return _WAIT_SECONDS
    return seconds if 0 < seconds <= _MAX_WAIT_SECONDS else _WAIT_SECONDS
