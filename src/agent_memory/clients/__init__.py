"""The coding agents that we serve. Each is one module, behind the interface in `base`."""

from agent_memory.clients.base import Client
from agent_memory.clients.claude import Claude
from agent_memory.clients.codex import Codex
from agent_memory.clients.copilot import Copilot
from agent_memory.clients.gemini import Gemini
from agent_memory.clients.opencode import OpenCode

__all__ = ["CLIENTS", "Client"]

CLIENTS: dict[str, Client] = {client.name: client for client in (Claude(), Codex(), Gemini(), OpenCode(), Copilot())}
