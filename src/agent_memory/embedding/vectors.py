"""The encoder's vectors: how they are quantised, stored and compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agent_memory.records import Embedding

# A pooled text keeps this many token vectors, plus this share of its tokens.
_KEPT_TOKENS, _KEPT_SHARE = 5, 0.25
# Pooling is cubic in the number of tokens, so a longer text is pooled in runs.
_POOLED_TOGETHER = 128
# Stored tokens that are compared at once, so that the work stays in the processor's cache.
_RUN = 384


@dataclass(frozen=True, slots=True)
class Encoded:
    """A text's unit vectors: one for the whole, and one for each token."""

    sentence: NDArray[np.float32]
    tokens: NDArray[np.float32]
    # For each token, the offset of its last character in the text.
    token_ends: tuple[int, ...]
    # For each token, whether it is in the model's vocabulary. All unknown tokens look alike.
    known: tuple[bool, ...]

    def stored(self, model: str, *, pooled: bool = True) -> Embedding:
        """The sentence at one byte a dimension, and the tokens at one bit."""
        runs = (self.tokens[at : at + _POOLED_TOGETHER] for at in range(0, len(self.tokens), _POOLED_TOGETHER))
        tokens = b"".join(np.packbits((pool_tokens(run) if pooled else run) > 0, axis=1).tobytes() for run in runs)
        return Embedding(model, quantise(self.sentence).tobytes(), tokens)


def pool_tokens(tokens: NDArray[np.float32]) -> NDArray[np.float32]:
    """Repeatedly merge the two most similar tokens. Repeats, stop words and punctuation merge first."""
    sums, products = tokens.copy(), np.vecdot(tokens[:, None], tokens)
    is_left = np.ones(len(tokens), bool)
    norms = np.ones(len(tokens), np.float32)
    similarity = products.copy()
    np.fill_diagonal(similarity, -np.inf)
    for _ in range(len(tokens) - int(_KEPT_TOKENS + _KEPT_SHARE * len(tokens))):
        kept, added = divmod(int(similarity.argmax()), len(tokens))
        is_left[added] = False
        sums[kept] += sums[added]
        products[kept] += products[added]
        products[:, kept] += products[:, added]
        norms[kept] = max(float(products[kept, kept]), 1e-12) ** 0.5
        similarity[kept] = similarity[:, kept] = np.where(is_left, products[kept] / (norms * norms[kept]), -np.inf)
        similarity[added] = similarity[:, added] = similarity[kept, kept] = -np.inf
    return sums[is_left]


def quantise(vectors: NDArray[np.float32]) -> NDArray[np.int8]:
    """Only the direction is kept, so no scale is stored. A cosine changes by about 0.0004."""
    largest = np.maximum(np.abs(vectors).max(axis=-1, keepdims=True, initial=0), 1e-12)
    return np.asarray(np.rint(vectors * (127 / largest)), np.int8)


def sentence_vector(blob: bytes) -> NDArray[np.float32]:
    return np.asarray(sentence_vectors([blob])[0])


def sentence_vectors(blobs: Sequence[bytes]) -> NDArray[np.float32]:
    """A unit row for each. They must be of one length."""
    return normalize(np.frombuffer(b"".join(blobs), np.int8).reshape(len(blobs), -1).astype(np.float32))


def lengths(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Never quite 0, so that one can divide by them."""
    return np.asarray(np.sqrt(np.vecdot(vectors, vectors) + 1e-24), np.float32)


def normalize(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return vectors / lengths(vectors)[..., None]


def cosines(blobs: Sequence[bytes], *vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """A row for each vector, and a column for each stored one."""
    stored = sentence_vectors(blobs)
    # Not `@`: waking BLAS's threads costs more than this product, and far more on a busy machine.
    return np.array([np.vecdot(stored, vector) for vector in vectors])


class QueryTokens(NamedTuple):
    """Two bits a dimension, for sign and size, so that a dot product with stored signs is a bit count."""

    # Indexed by 64-bit word, then by token.
    signs: NDArray[np.uint64]
    large: NDArray[np.uint64]
    # Each token's total weight. A large dimension counts three times.
    totals: NDArray[np.float32]
    stored_bytes: int

    @classmethod
    def of(cls, tokens: NDArray[np.float32]) -> Self:
        # A unit vector's standard deviation.
        is_large = np.abs(tokens) > tokens.shape[1] ** -0.5
        signs, large = (as_words(np.packbits(bits, axis=1)).T[..., None] for bits in (tokens > 0, is_large))
        totals = tokens.shape[1] + 2 * is_large.sum(axis=1, keepdims=True, dtype=np.float32)
        return cls(signs, large, totals, -(-tokens.shape[1] // 8))


def best_matches(query: QueryTokens, blobs: Sequence[bytes]) -> NDArray[np.float32]:
    """MaxSim: for each query token (rows) and stored text (columns), the similarity of the closest token, up to 1."""
    size = query.stored_bytes
    # A text without tokens gets a blank one.
    blobs = [blob or bytes(size) for blob in blobs]
    stored = np.ascontiguousarray(as_words(np.frombuffer(b"".join(blobs), np.uint8).reshape(-1, size)).T)[:, None]
    misses = np.hstack([_misses(query, stored[..., at : at + _RUN]) for at in range(0, stored.shape[-1], _RUN)])
    starts = _starts(blobs, size)
    return np.asarray(1 - 2 * np.minimum.reduceat(misses, starts, axis=1) / query.totals, np.float32)


def closest_tokens(own: bytes, others: Sequence[bytes], width: int) -> NDArray[np.float32]:
    """MaxSim between stored texts: a row for each of one's tokens, and a column for each of the others."""
    size = -(-width // 8)
    mine, theirs = (
        np.ascontiguousarray(as_words(np.frombuffer(blob, np.uint8).reshape(-1, size)).T)
        for blob in (own, b"".join(others))
    )
    differing = np.zeros((mine.shape[1], theirs.shape[1]), np.uint16)
    for word, other in zip(mine, theirs, strict=True):
        differing += np.bitwise_count(word[:, None] ^ other)
    starts = _starts(others, size)
    return np.asarray(1 - np.minimum.reduceat(differing, starts, axis=1) * np.float32(2 / width), np.float32)


def part_cosines(tokens: bytes, sizes: Sequence[int], vector: NDArray[np.float32]) -> NDArray[np.float32]:
    """The vector's cosine with each part of a stored text, whose tokens are divided in proportion to the sizes."""
    bits = np.unpackbits(np.frombuffer(tokens, np.uint8).reshape(-1, -(-len(vector) // 8)), axis=1, count=len(vector))
    starts = [min(round(at * len(bits) / sum(sizes)), len(bits) - 1) for at in accumulate(sizes[:-1], initial=0)]
    # A part that gets no token of its own takes the next.
    sums = np.add.reduceat(bits.view(np.int8) * 2 - 1, starts, dtype=np.float32)
    return np.asarray(np.vecdot(sums, vector) / np.sqrt(np.maximum(np.vecdot(sums, sums), 1)), np.float32)


def _starts(blobs: Sequence[bytes], size: int) -> NDArray[np.intp]:
    """The index of each one's first token, once they are joined."""
    return np.fromiter(accumulate(map(len, blobs[:-1]), initial=0), np.intp) // size


def _misses(query: QueryTokens, stored: NDArray[np.uint64]) -> NDArray[np.uint16]:
    differing = query.signs ^ stored
    count = np.bitwise_count(differing)
    differing &= query.large
    large = np.bitwise_count(differing)
    return np.asarray((count + large + large).sum(axis=0, dtype=np.uint16))


def as_words(packed: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Rows of packed bits as rows of 64-bit words."""
    if padding := -packed.shape[1] % 8:
        packed = np.pad(packed, ((0, 0), (0, padding)))
    return packed.view(np.uint64)
