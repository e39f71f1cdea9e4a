"""`probe_tail` on a transformer with 10⁷ weights, against one gradient of the same model."""

import sys
import time
import timeit
from pathlib import Path

import jax
import numpyro
from laws import print_header, print_row
from timing import peak_gigabytes

import bnnprior as bp

sys.path.append(str(Path(__file__).parent.parent / "models"))
import vision_transformer as vit

vit.WIDTH, vit.HEADS, vit.DEPTH = 384, 6, 6
image = vit.IMAGES[:1]

start = time.perf_counter()
probe = bp.probe_tail(vit.model, image, site="logits", progress=False)
seconds = time.perf_counter() - start
gigabytes = peak_gigabytes()


def logit(weights: dict[str, jax.Array]) -> jax.Array:
    model = numpyro.handlers.substitute(numpyro.handlers.seed(vit.model, 0), weights)
    return numpyro.handlers.trace(model).get_trace(image)["logits"]["value"][0, 0]


sites = numpyro.handlers.trace(numpyro.handlers.seed(vit.model, 0)).get_trace(image)
weights = {n: site["value"] for n, site in sites.items() if site["type"] == "sample" and n != "y"}
gradient = jax.jit(jax.grad(logit))
jax.block_until_ready(gradient(weights))
each = timeit.timeit(lambda: jax.block_until_ready(gradient(weights)), number=20) / 20

print_header(["Weights", "β by hand", "Probe", "Time", "One gradient", "Ratio", "Memory"])
print_row(
    [
        f"{sum(w.size for w in weights.values()):,}",
        "1",
        f"{probe.beta:.4f}" if probe.resolved else probe.reason,
        f"{seconds:.1f} s",
        f"{1000 * each:.0f} ms",
        f"{seconds / each:.0f}",
        f"{gigabytes:.1f} GB",
    ]
)
