"""The clients' hooks.

Each is a new process that the user waits for, so this package imports only the cheapest parts of the standard
library: no pathlib, typing, dataclasses, subprocess or http.client. The server chooses and fences what is recalled.
"""

SERVER_NAME = "agent-memory"
TOKEN_VARIABLE = "MEMORY_TOKEN"
CAPTURE_VARIABLE = "MEMORY_CAPTURE"
# Claude Code's names. Each client says which of them it has, and what it calls them.
EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "Stop",
    "SessionEnd",
)
# Not a client's event: Claude Code runs it as the entry's `headersHelper`, and connects once it has ended.
CONNECT = "Connect"
# Tells our hooks from the user's, however the program is named and quoted.
HOOK_COMMAND = rf"""(?:^|[\s/\\'"])agent[-_]memory(?:\.(?i:exe))?['"]? hook (?:{"|".join((*EVENTS, CONNECT))})\b"""
# JSON-RPC methods that the server answers for hooks. They are not tools, which would cost tokens on every turn.
BRIEF_METHOD = "agent-memory/brief"
RECALL_METHOD = "agent-memory/recall"
FILE_METHOD = "agent-memory/file"
FAILURE_METHOD = "agent-memory/failure"
CAPTURE_METHOD = "agent-memory/capture"
LAST_WRITE_METHOD = "agent-memory/last-write"
# The tools that take a project.
SCOPED_TOOLS = (
    "ingest_memory",
    "query_memory",
    "search_memories",
    "related_memories",
    "consolidate_memories",
    "maintain_memory",
    "forget_memory",
    "memory_stats",
    "load_document",
    "read_document",
)


class RefusedError(Exception):
    """The hook was called wrongly, or the server refused: something that the user can fix."""
