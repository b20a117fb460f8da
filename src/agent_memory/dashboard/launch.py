"""Starting Streamlit from the installed command."""

import os
import socket
from pathlib import Path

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
    script = Path(__file__).with_name("script.py")
    cli.main(["run", str(script), "--server.address", "127.0.0.1", "--server.port", str(port)], prog_name="streamlit")
