"""Starting Streamlit from the installed command."""

import os
import socket
from pathlib import Path

from streamlit import net_util
from streamlit.web import cli

from agent_memory import asyncio_noise
from agent_memory.errors import ConfigError


def launch(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise ConfigError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Pass another with --port."
        ) from None
    asyncio_noise.install()
    disable_ip_lookups()
    script = Path(__file__).with_name("script.py")
    cli.main(["run", str(script), "--server.address", "127.0.0.1", "--server.port", str(port)], prog_name="streamlit")


def disable_ip_lookups() -> None:
    """On a foreign Origin, Streamlit would ask a public service for this machine's address. No option stops it."""
    for lookup in ("get_external_ip", "get_internal_ip"):
        setattr(net_util, lookup, lambda: None)
