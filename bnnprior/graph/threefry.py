"""JAX's default random bits, with the cipher's rounds written out.

JAX 0.10 runs them as a loop on a CPU, which cannot be fused with what uses the bits. The values
are the same.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

_ROTATIONS = np.array([[13, 15, 26, 6], [17, 29, 16, 24]], np.uint32)
_PARITY = np.uint32(0x1BD11BDA)


def threefry_bits(key: jax.Array, shape: tuple[int, ...], bit_width: int) -> jax.Array:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011), on the counters below 2³²."""
    first, second = jax.random.key_data(key)
    schedule = first, second, first ^ second ^ _PARITY
    a, b = first, second + jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    for block in range(1, 6):
        for shift in _ROTATIONS[(block - 1) % 2]:
            a = a + b
            b = (b << shift | b >> np.uint32(32 - shift)) ^ a
        a, b = a + schedule[block % 3], b + schedule[(block + 1) % 3] + np.uint32(block)
    if bit_width < 64:
        return (a ^ b).astype(f"uint{bit_width}")
    return a.astype(jnp.uint64) << np.uint64(32) | b.astype(jnp.uint64)
