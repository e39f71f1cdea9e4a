"""A random stream for each seed, draw and site.

Threefry is a block cipher, so any two distinct keys give independent streams.
The seed is hashed once; draws then count along one word of the key and sites along the other.
Hashing for each of them, as `jax.random.fold_in` does, would double the time to compile.
"""

from numbers import Integral
from typing import Any

import jax
import numpy as np

KEY_WORDS = jax.ShapeDtypeStruct((2,), np.uint32)


def seed_entropy(seed: Any) -> int | list[int]:
    """An int as it is; a JAX key, in either of its styles, as its words."""
    if isinstance(seed, Integral) and int(seed) >= 0:
        return int(seed)
    if isinstance(seed, jax.Array | np.ndarray):
        if jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
            if seed.shape == ():
                return jax.random.key_data(seed).tolist()
        elif seed.dtype == np.uint32 and seed.shape == (2,):
            return seed.tolist()
    raise ValueError(f"seed must be a whole number of at least 0 or one JAX key, got {seed!r}.")


def seed_words(seed: Any) -> np.ndarray:
    return np.random.SeedSequence(seed_entropy(seed)).generate_state(2)


def draw_words(words: np.ndarray, draws: np.ndarray) -> np.ndarray:
    rows = np.empty((len(draws), 2), np.uint32)
    rows[:, 0], rows[:, 1] = words[0], draws + words[1]
    return rows


def site_words(words: jax.Array, sites: Any) -> jax.Array:
    """The data of a site's key, or with an array of sites a row for each."""
    return words + np.stack([sites, np.zeros_like(sites)], -1).astype(np.uint32)


def site_key(words: jax.Array, site: int) -> jax.Array:
    return jax.random.wrap_key_data(site_words(words, site), impl="threefry2x32")


def is_threefry(dtype: Any) -> bool:
    """Whether it is that of the keys that are made here."""
    return str(dtype) == "key<fry>"
