"""mem0 with `infer=False` on its local Qdrant, as a library in its own environment."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks import peers
from benchmarks.support.datasets import DataSet
from benchmarks.support.scratch import cached_embedder

NAME = "mem0"


def answers(programs: Path, data: DataSet) -> dict[str, list[list[set[str]]]]:
    keys = defaultdict(set)
    for key, text in data.plain_texts().items():
        keys[text].add(key)
    questions = [item.plain_text for item in data.questions]
    vectors = {text: cached_embedder().encode_query(text).sentence.tolist() for text in (*keys, *questions)}
    task = {"texts": list(keys), "questions": questions, "vectors": vectors, "limit": peers.limit_for(data)}
    with tempfile.TemporaryDirectory() as folder:
        settings = peers.at_home(Path(folder)) | {"MEM0_DIR": folder}
        printed = peers.drive(programs, Path(__file__).with_name("mem0_driver.py"), json.dumps(task), settings)
    return {f"{NAME}, infer=False": [[keys[text] for text in found] for found in json.loads(printed)]}
