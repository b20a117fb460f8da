"""Claude Code's hooks.

Each is a new process that the user waits for, so this package imports only the cheapest parts of the standard
library: no pathlib, typing, dataclasses, subprocess or http.client. The server chooses and fences what is recalled.
"""

SERVER_NAME = "agent-memory"
TOKEN_VARIABLE = "MEMORY_TOKEN"
EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PreCompact", "Stop")
FILE_TOOLS = ("Read", "Edit", "MultiEdit", "Write", "NotebookEdit")
# Tells our hooks from the user's, however the program is named and quoted.
HOOK_COMMAND = rf"""(?:^|[\s/\\'"])agent[-_]memory(?:\.(?i:exe))?['"]? hook (?:{"|".join(EVENTS)})\b"""
# JSON-RPC methods that the server answers for hooks. They are not tools, which would cost tokens on every turn.
BRIEF_METHOD = "agent-memory/brief"
RECALL_METHOD = "agent-memory/recall"
FILE_METHOD = "agent-memory/file"
LAST_WRITE_METHOD = "agent-memory/last-write"


class RefusedError(Exception):
    """The hook was called wrongly, or the server refused: something that the user can fix."""
