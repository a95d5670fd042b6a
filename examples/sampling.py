"""Draws each sequence's next token from its logits, with a temperature, top-k and top-p, in one kernel."""

import isaac
import numpy as np

SOURCE = """
kernel sample<T>(logits: T[B, V], seed: i64, temperature: f32 = 1, p: f32 = 1, const K = 50) -> (token: i64[B]) {
  let best, at = top_k(logits, K)
  let scaled[b, r] = best[b, r] / temperature
  let chance = softmax(scaled)

  # A token stays if the likelier ones add up to less than p.
  let kept[b, r < K] = sum(chance[b, s] for s if s < r) < p
  # With Gumbel's noise added, the largest score is a draw from the softmax of those that stay.
  let rank[b] = argmax(where(kept[b, r], scaled[b, r] - log(-log(random(seed, b * K + r))), -inf) for r)
  token[b] = at[b, rank[b]]
}
"""

on_gpu = isaac.gpu_count() > 0
sample = isaac.compile(SOURCE, device="cuda" if on_gpu else "cpu")

draws, vocabulary, temperature, p, k = 20000, 1000, 0.8, 0.9, 20
logits = 2 * np.random.default_rng(0).normal(size=vocabulary).astype(np.float32)
token = sample(np.tile(logits, (draws, 1)), seed=1234, temperature=temperature, p=p, K=k)

likeliest = np.argsort(-logits)[:k]
chance = np.exp(logits[likeliest] / temperature)
chance *= np.cumsum(chance) - chance < p * chance.sum()
expected = np.bincount(likeliest, chance / chance.sum(), vocabulary)
found = np.bincount(token, minlength=vocabulary) / draws
np.testing.assert_array_equal(found > 0, expected > 0)
np.testing.assert_allclose(found, expected, atol=0.015)
print(f"{draws} draws fell on {np.count_nonzero(found)} tokens: their distribution matches NumPy's")
