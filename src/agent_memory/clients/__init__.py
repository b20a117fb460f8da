"""Setting agent-memory up in its clients and in the system's service manager."""
