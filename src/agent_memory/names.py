"""Names that clients' settings, the hooks and the server must agree on."""

VERSION = "0.1.0"
SERVER_NAME = "agent-memory"
TOKEN_VARIABLE = "MEMORY_TOKEN"
CAPTURE_VARIABLE = "MEMORY_CAPTURE"
