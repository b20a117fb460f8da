"""mcp-memory-service on its sqlite-vec back end, over Streamable HTTP."""

import json
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tokenizers import Tokenizer

from agent_memory.embedding import DEFAULT_MODEL, Encoded
from agent_memory.embedding.onnx import locate
from benchmarks import peers
from benchmarks.support.datasets import DataSet
from benchmarks.support.server import Server, started
from tests.support.ports import reserved_port

NAME = "mcp-memory-service"
MODES = ("semantic", "hybrid", "ranked")
_SETTINGS = {
    "MCP_MEMORY_STORAGE_BACKEND": "sqlite_vec",
    "MCP_MEMORY_USE_ONNX": "1",
    "MCP_MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
    "MCP_ALLOW_ANONYMOUS_ACCESS": "true",
    "MCP_MDNS_ENABLED": "false",
    "MCP_BACKUP_ENABLED": "false",
    # It would download a model of its own, and run it on each hit.
    "MCP_QUALITY_SYSTEM_ENABLED": "false",
}


@contextmanager
def serving(programs: Path, folder: Path, *, refusing_similar: bool) -> Iterator[Server]:
    """By default it refuses a text that is like a recent one, which would lose evidence."""
    command = [programs / "memory", "server", "--streamable-http", "--sse-host", "127.0.0.1", "--sse-port"]
    settings = _settings(folder) | {"MCP_SEMANTIC_DEDUP_ENABLED": str(refusing_similar).lower()}
    with reserved_port() as port, started([*command, str(port)], settings, port, folder) as server:
        yield server


def fill(programs: Path, folder: Path, notes: Iterable[tuple[str, Encoded]]) -> None:
    """Through its own batch insert, with the same notes and vectors as our store."""
    lines = "".join(json.dumps([text, encoded.sentence.round(5).tolist()]) + "\n" for text, encoded in notes)
    peers.drive(programs, Path(__file__).with_name("service_driver.py"), lines, _settings(folder))


def store(server: Server, text: str) -> str:
    return server.result("memory_store", content=text)["content"][0]["text"]


def search(server: Server, query: str, limit: int = 5, mode: str = MODES[0]) -> str:
    return server.result("memory_search", query=query, limit=limit, mode=mode)["content"][0]["text"]


def answers(programs: Path, data: DataSet) -> dict[str, list[list[set[str]]]]:
    """By mode and question, the keys of each hit."""
    with tempfile.TemporaryDirectory() as folder, serving(programs, Path(folder), refusing_similar=False) as server:
        hashes, keys = {}, defaultdict(set)
        for key, text in data.plain_texts().items():
            # It refuses a text that differs from an earlier one only in case.
            if (folded := text.strip().lower()) not in hashes:
                hashes[folded] = _hashes(said := store(server, text))
                if not hashes[folded]:
                    raise SystemExit(f"{NAME} did not store a memory: {said}")
            for part in hashes[folded]:
                keys[part].add(key)
        return {
            f"{NAME}, {mode}": [
                [keys[found] for found in _hashes(search(server, item.plain_text, peers.limit_for(data), mode))]
                for item in data.questions
            ]
            for mode in MODES
        }


def _hashes(reply: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\b[0-9a-f]{64}\b", reply)))


def _settings(folder: Path) -> dict[str, str]:
    _copy_model(folder / ".cache" / "mcp_memory" / "onnx_models" / "all-MiniLM-L6-v2" / "onnx")
    places = {"MCP_MEMORY_BASE_DIR": str(folder), "MCP_MEMORY_SQLITE_PATH": str(folder / "memory.db")}
    return peers.at_home(folder) | _SETTINGS | places


def _copy_model(folder: Path) -> None:
    """The same network that we run, with the padding to 128 tokens taken off, as it is for us."""
    files = locate(DEFAULT_MODEL)
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(files.onnx, folder / "model.onnx")
    tokenizer = Tokenizer.from_file(str(files.tokenizer))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    tokenizer.save(str(folder / "tokenizer.json"))
