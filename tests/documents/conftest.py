import pytest

from agent_memory.memory.documents.load import load_document
from agent_memory.memory.documents.read import read_document
from agent_memory.memory.recall.search import search
from agent_memory.schemas.documents import LoadRequest, ReadRequest
from agent_memory.schemas.search import SearchRequest


@pytest.fixture
def no_embedder(environ, tmp_path):
    """For tests that are not about vectors, which take most of a load's time."""
    environ["MEMORY_EMBEDDING_MODEL"] = str(tmp_path / "no-model")


@pytest.fixture
def load(ctx):
    return lambda name, text, **more: load_document(ctx, LoadRequest.of(name=name, text=text, **more))


@pytest.fixture
def read(ctx):
    return lambda name=None, **more: read_document(ctx, ReadRequest.of(name=name, **more))


@pytest.fixture
def find(ctx):
    return lambda query, **more: search(ctx, SearchRequest.of(query=query, **more)).results


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "files").mkdir()
    return path


@pytest.fixture
def write(folder):
    def put(name, content):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return put
