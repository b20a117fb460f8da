import numpy as np
import pytest

from agent_memory.embedding.vectors import best_matches


@pytest.mark.parametrize("width", [384, 100])
def test_bits_give_nearly_the_likeness_that_floats_would(width):
    random = np.random.default_rng(0)
    asked = random.standard_normal((5, width)).astype(np.float32)
    texts = [asked + random.standard_normal(asked.shape) * noise for noise in (0, 0.5, 2)]
    found = best_matches(asked, [*(np.packbits(text > 0, axis=1).tobytes() for text in texts), b""])
    assert found[:, 0] == pytest.approx(1)
    assert found[:, :3].mean(axis=0) == pytest.approx([1, 0.85, 0.4], abs=0.1)
    assert found[:, 3].max() < 0.3
