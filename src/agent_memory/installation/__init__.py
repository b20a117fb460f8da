"""Wiring agent-memory into a client's settings, and into the system's service manager."""

from typing import Literal

ManagerName = Literal["systemd", "launchd", "task-scheduler"]
