"""Other local memory tools, each in an environment of its own, with our embedder and with telemetry off."""

import argparse
import os
import subprocess
from pathlib import Path

from benchmarks.support.datasets import DataSet
from benchmarks.support.scores import CUTS

PACKAGES = {
    "mcp-memory-service": ["mcp-memory-service==12.4.*", "tokenizers<1", "onnxruntime"],
    "mem0": ["mem0ai==2.2.*"],
}
QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "MEM0_TELEMETRY": "False",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peers", type=Path, metavar="FOLDER", help="also run the peers, installed here if need be")
    parser.add_argument(
        "--peer-python", default="3.12", help="for their environments; its sqlite3 must load extensions"
    )


def environment(options: argparse.Namespace, name: str) -> Path:
    """The folder of the peer's programs."""
    folder = options.peers.absolute() / name
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    if not (folder / "installed").exists():
        subprocess.run(["uv", "venv", "--quiet", "--allow-existing", "-p", options.peer_python, folder], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder, *PACKAGES[name]], check=True)
        (folder / "installed").touch()
    return programs


def limit_for(data: DataSet) -> int:
    """The peers cannot hide the commits that came after a task, so more hits are fetched and those are dropped."""
    return 100 if data.kind == "commits" else max(CUTS)


def at_home(folder: Path) -> dict[str, str]:
    """Settings that keep whatever a peer writes inside the folder."""
    return QUIET | {"HOME": str(folder), "USERPROFILE": str(folder)}


def drive(programs: Path, script: Path, given: str, settings: dict[str, str]) -> str:
    """Run a script in the peer's environment and its home, and return what it prints."""
    command, env = [programs / "python", "-I", script], os.environ | settings
    done = subprocess.run(command, input=given, env=env, cwd=settings["HOME"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{script.name} failed:\n{done.stderr[-2000:]}")
    return done.stdout
