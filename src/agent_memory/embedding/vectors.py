"""What the encoder gives, how it is stored, and how it is compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agent_memory.records import Embedding


@dataclass(frozen=True, slots=True)
class Encoded:
    """A text's unit vectors: one for the whole, and one for each token."""

    sentence: NDArray[np.float32]
    tokens: NDArray[np.float32]
    # For each token, the offset of its last character in the text.
    token_ends: tuple[int, ...]
    # For each token, whether it is in the model's vocabulary. All unknown tokens look alike.
    known: tuple[bool, ...]

    def stored(self, model: str) -> Embedding:
        """The sentence in half precision, and each token at one bit a dimension."""
        return Embedding(model, self.sentence.astype("<f2").tobytes(), np.packbits(self.tokens > 0, axis=1).tobytes())


def sentence_vector(blob: bytes) -> NDArray[np.float32]:
    return np.frombuffer(blob, "<f2").astype(np.float32)


def normalize(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12), np.float32)


def cosines(blobs: Sequence[bytes], *vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """A row for each vector, and a column for each stored one."""
    stored = sentence_vector(b"".join(blobs)).reshape(len(blobs), -1)
    # Not `@`: waking BLAS's threads costs more than this product, and far more on a busy machine.
    return np.array([np.einsum("ij,j->i", stored, vector) for vector in vectors])


def best_matches(query: NDArray[np.float32], blobs: Sequence[bytes]) -> NDArray[np.float32]:
    """MaxSim: for each query token (rows) and stored text (columns), the similarity of the closest token, up to 1.

    A query token is quantised to two bits a dimension, its sign and whether it is large, so that the product with the
    stored signs is a bit count.
    """
    size = -(-query.shape[1] // 8)
    # A text without tokens gets a blank one.
    blobs = [blob or bytes(size) for blob in blobs]
    stored = np.ascontiguousarray(as_words(np.frombuffer(b"".join(blobs), np.uint8).reshape(-1, size)).T)
    is_large = np.abs(query) > query.std(axis=1, keepdims=True)
    signs, large = as_words(np.packbits(query > 0, axis=1)), as_words(np.packbits(is_large, axis=1))
    misses = np.zeros((len(query), stored.shape[1]), np.uint16)
    for column, word in enumerate(stored):
        differing = signs[:, column, None] ^ word
        count = np.bitwise_count(differing)
        differing &= large[:, column, None]
        # A large dimension counts three times.
        count += 2 * np.bitwise_count(differing)
        misses += count
    starts = np.cumsum([0, *(len(blob) // size for blob in blobs[:-1])])
    total = query.shape[1] + 2 * is_large.sum(axis=1, keepdims=True)
    return np.asarray(1 - 2 * np.minimum.reduceat(misses, starts, axis=1) / total, np.float32)


def as_words(packed: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Rows of packed bits as rows of 64-bit words."""
    if padding := -packed.shape[1] % 8:
        packed = np.pad(packed, ((0, 0), (0, padding)))
    return packed.view(np.uint64)
