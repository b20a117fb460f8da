import shutil


def field(number, content):
    """One field of a protocol buffer: a small integer, or bytes."""
    if isinstance(content, int):
        return bytes([number << 3, content])
    size = len(content)
    return bytes([number << 3 | 2, *([size] if size < 128 else [size % 128 + 128, size // 128])]) + content


def network_that_likes_long_texts():
    """An ONNX cross-encoder whose score is the number of the text's tokens."""

    def value(name, element_type):
        return field(1, name) + field(2, field(1, field(1, element_type)))

    node = field(1, b"token_type_ids") + field(2, b"score") + field(4, b"ReduceSum")
    graph = (
        field(1, node) + field(2, b"length") + field(11, value(b"token_type_ids", 7)) + field(12, value(b"score", 7))
    )
    return field(1, 8) + field(7, graph) + field(8, field(2, 13))


def test_a_reranker_reorders_the_best_and_one_of_the_wrong_kind_is_reported(api, open_api, model_folder, tmp_path):
    short, long = api.save_batch(
        ["Backups run nightly.", "Backups run after the reports, " + "then more " * 50], occurred_at="2026-01-01"
    )
    (tmp_path / "model.onnx").write_bytes(network_that_likes_long_texts())
    shutil.copy(model_folder / "tokenizer.json", tmp_path)
    assert api.ids("backups run nightly")[0] == short
    assert open_api(MEMORY_RERANKER=tmp_path).ids("backups run nightly")[0] == long
    reply = open_api(MEMORY_RERANKER=model_folder).search_memories("backups run nightly")
    assert (reply.results[0].id, "not a cross-encoder" in reply.degraded) == (short, True)
