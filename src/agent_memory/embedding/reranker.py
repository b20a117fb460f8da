"""The optional cross-encoder, which reads a question and a passage together."""

from collections.abc import Sequence

from agent_memory.embedding.onnx import Loader, ModelFiles, OnnxModel, encodable
from agent_memory.errors import EmbedderError

_PAIR_TOKENS = 256


class CrossEncoder:
    def __init__(self, files: ModelFiles) -> None:
        self._model = OnnxModel(files)
        self._model.tokenizer.enable_truncation(_PAIR_TOKENS)
        self.score("A trial,", ["so that a network of the wrong kind fails now."])

    def score(self, question: str, texts: Sequence[str]) -> list[float]:
        """For each text, the log odds that it answers the question."""
        pairs = (self._model.tokenizer.encode(encodable(question), encodable(text)) for text in texts)
        outputs = [self._model.run(pair.ids, pair.type_ids) for pair in pairs]
        if any(output.size != 1 for output in outputs):
            raise EmbedderError("its network does not give one score for a pair of texts, so it is not a cross-encoder")
        return [float(output.item()) for output in outputs]


Reranker = Loader[CrossEncoder]


def load_reranker(name: str | None) -> Reranker | None:
    return Loader(name, CrossEncoder, purpose="reranker", setting="MEMORY_RERANKER") if name else None
