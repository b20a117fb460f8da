"""Other embedders: their pooling, prompts and weights are read as their makers saved them."""

import json
import shutil

import numpy as np
import pytest

from agent_memory.embedding.embedder import Encoder
from agent_memory.embedding.onnx import ModelFiles, locate
from agent_memory.errors import EmbedderError

GRAPH = b"\x08\x07" + b"\x0a\x08location\x12\x0fmodel.onnx_data\x0a\x06offset"


def saved_model(folder, files):
    for name, content in ({"tokenizer.json": {}, "onnx/model.onnx": b"\x08\x07"} | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return str(folder)


@pytest.mark.parametrize(
    ("pooling", "first"),
    [({"pooling_mode": "cls"}, True), ({"pooling_mode_cls_token": True}, True), ({"pooling_mode": "mean"}, False)],
)
def test_both_ways_to_name_the_pooling_are_read(tmp_path, pooling, first):
    assert locate(saved_model(tmp_path, {"1_Pooling/config.json": pooling})).pools_first_token is first


def test_empty_prompts_count_as_none(tmp_path):
    empty = {"config_sentence_transformers.json": {"prompts": {"query": "", "document": ""}}}
    files = locate(saved_model(tmp_path / "e5-small-v2", empty))
    assert (files.query_prefix, files.passage_prefix) == ("query: ", "passage: ")


def test_weights_beside_the_graph_are_downloaded_and_missed(tmp_path, monkeypatch):
    saved_model(hub := tmp_path / "hub", {"onnx/model.onnx": GRAPH, "onnx/model.onnx_data": b"1", "onnx/other": b"2"})
    cache = tmp_path / "cache"
    (cache / "onnx").mkdir(parents=True)
    listed = [path.relative_to(hub).as_posix() for path in hub.rglob("*.*")]
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda _: listed)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, file, **__: shutil.copy(hub / file, cache / file))
    assert locate("maker/large-model").onnx.with_name("model.onnx_data").exists()
    (cache / "onnx/model.onnx_data").unlink()
    with pytest.raises(EmbedderError, match="weights"):
        locate(str(cache))


def test_every_window_of_a_long_text_has_the_prefix(model_folder):
    encoder = Encoder(ModelFiles(model_folder / "model.onnx", model_folder / "tokenizer.json", False, "", "passage: "))
    # With the prefix and the two special tokens, this fills the first window exactly.
    start, rest = "word " * 252, "The ledger is copied every night."
    whole, alone = encoder.passage(start + rest)(), encoder.passage(rest)()
    assert np.allclose(whole.tokens[252:], alone.tokens, atol=1e-5)
    assert whole.token_ends[252:] == tuple(len(start) + end for end in alone.token_ends)
