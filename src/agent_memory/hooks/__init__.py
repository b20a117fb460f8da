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
PATH = "/hooks"
# `hook Connect` has the client send this header, so that the tools do not use the wrong store either.
OTHER_STORE_HEADER = "X-Memory-Other-Store"
OTHER_STORE = (
    "agent-memory is off in this session: the server on its port has another store than this session's MEMORY_DB. "
    "Run `agent-memory stop` and start again, or set another MEMORY_MCP_PORT and run `agent-memory install`."
)
BRIEF_METHOD = "brief"
RECALL_METHOD = "recall_for_prompt"
FILE_METHOD = "recall_for_file"
FAILURE_METHOD = "recall_for_failure"
CAPTURE_METHOD = "capture"
LAST_WRITE_METHOD = "last_write"
# The tools that take a project.
SCOPED_TOOLS = (
    "ingest_memory",
    "query_memory",
    "search_memories",
    "get_memories",
    "update_memory",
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
