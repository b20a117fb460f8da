import numpy as np
import pytest

from agent_memory.embedding.vectors import Encoded, QueryTokens, best_matches, normalize, pool_tokens, sentence_vector


def unit(random, *shape):
    return normalize(random.standard_normal(shape).astype(np.float32))


@pytest.mark.parametrize("width", [384, 100])
def test_bits_give_nearly_the_likeness_that_floats_would(width):
    random = np.random.default_rng(0)
    asked = unit(random, 5, width)
    texts = [asked + unit(random, 5, width) * noise for noise in (0, 0.5, 2)]
    found = best_matches(QueryTokens.of(asked), [*(np.packbits(text > 0, axis=1).tobytes() for text in texts), b""])
    assert found[:, 0] == pytest.approx(1)
    assert found[:, :3].mean(axis=0) == pytest.approx([1, 0.85, 0.4], abs=0.1)
    assert found[:, 3].max() < 0.3


@pytest.mark.parametrize("seed", range(5))
def test_a_stored_sentence_keeps_its_direction(seed):
    sentence, other = unit(np.random.default_rng(seed), 2, 384)
    stored = Encoded(sentence, np.zeros((0, 384), np.float32), (), ()).stored("model")
    assert len(stored.sentence) == 384
    assert sentence_vector(stored.sentence) @ other == pytest.approx(sentence @ other, abs=0.002)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("count", [3, 40, 700])
def test_pooling_merges_repeats_and_keeps_the_word_that_stands_once(seed, count):
    random = np.random.default_rng(seed)
    common, rare = unit(random, 5, 384), unit(random, 1, 384)
    repeats = normalize(common[random.integers(5, size=count)] + 0.3 * unit(random, count, 384))
    tokens = random.permutation(np.concatenate([repeats, rare]))
    stored = Encoded(tokens[0], tokens, (), ()).stored("model").tokens
    assert len(stored) // 48 <= max(8, len(tokens) // 2)
    assert best_matches(QueryTokens.of(rare), [stored]) == pytest.approx(1)
    assert best_matches(QueryTokens.of(repeats), [stored]).min() > 0.75


def test_tokens_that_cancel_out_or_are_all_alike_can_be_pooled():
    one = unit(np.random.default_rng(0), 1, 384)
    for tokens in (np.tile(one, (30, 1)), np.concatenate([one, -one] * 15), np.zeros((30, 384), np.float32)):
        assert np.isfinite(pooled := pool_tokens(tokens)).all() and 0 < len(pooled) < 30
