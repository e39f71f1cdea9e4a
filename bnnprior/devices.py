"""Running a function on many rows at once, over all of JAX's devices on all hosts."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bnnprior.precision import float64

_ROWS, _WHOLE = PartitionSpec("rows"), PartitionSpec()
# By default XLA uses half of the widest vectors, and drops barriers before it fuses. Its fusions
# for YNNPACK can give wrong values, as for a product with a broadcast constant.
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cse_barrier_expander",
    "xla_cpu_experimental_ynn_fusion_type": "",
}
_UNOPTIMISED = _CPU_OPTIONS | {"xla_backend_optimization_level": 0}


def jit(function: Callable[..., Any], optimised: bool = True, **options: Any) -> Any:
    """`jax.jit` for a user's model. Unoptimised, it compiles faster and runs slower."""
    if usable_devices()[0].platform == "cpu":
        wanted = _CPU_OPTIONS if optimised else _UNOPTIMISED
        options["compiler_options"] = dict(filter(_is_known, wanted.items()))
    return jax.jit(function, **options)


@cache
def _is_known(option: tuple[str, Any]) -> bool:
    """XLA's options come and go between releases of JAX, and an unknown one is an error."""
    try:
        jax.jit(lambda: None, compiler_options=dict([option])).lower().compile()
    except jax.errors.JaxRuntimeError as error:
        if "No such compile option" in str(error):
            return False
        raise
    return True


def usable_devices() -> tuple[Any, ...]:
    """All of them, unless `jax.default_device` names one."""
    chosen = jax.config.values["jax_default_device"]
    if isinstance(chosen, str):
        return (jax.local_devices(backend=chosen)[0],)
    return tuple(jax.devices()) if chosen is None else (chosen,)


class Spread:
    """`function(shared, *row)`, compiled for many rows and run in float64.

    Each device gets an equal share of the rows, and each host gets all the results. With one
    device, each host does all the work on its own default one.
    """

    def __init__(
        self, function: Callable[..., Any], devices: Sequence[Any], optimised: bool = True
    ) -> None:
        self.count, self._mesh = len(devices), Mesh(np.array(devices), ("rows",))

        def on_rows(shared: Any, rows: Sequence[Any]) -> Any:
            return jax.vmap(function, (None, *[0] * len(rows)))(shared, *rows)

        if self.count == 1:
            self._run = jit(on_rows, optimised)
            return
        specs: Any = {"in_specs": (_WHOLE, _ROWS), "out_specs": _ROWS, "check_vma": False}
        results = NamedSharding(self._mesh, _WHOLE if self._mesh.is_multi_process else _ROWS)
        shared_out = jax.shard_map(on_rows, mesh=self._mesh, **specs)
        self._run = jit(shared_out, optimised, out_shardings=results)

    def share(self, values: Any) -> Any:
        """Copy to every device, once, what many calls will use."""
        with float64():
            if self.count == 1:
                return jax.device_put(values)
            return jax.tree.map(lambda value: self._placed(value, _WHOLE), values)

    def launch(self, shared: Any, *rows: np.ndarray) -> Callable[[], Any]:
        """Start the work, and return a function that waits for its results as NumPy arrays."""
        count = len(rows[0])
        with float64():
            if self.count > 1:
                padded = np.arange(count + -count % self.count) % count
                rows = tuple(self._placed(array[padded], _ROWS) for array in rows)
            running = self._run(shared, rows)
        return lambda: jax.tree.map(lambda array: np.asarray(array)[:count], running)

    def __call__(self, shared: Any, *rows: np.ndarray) -> Any:
        return self.launch(shared, *rows)()

    def _placed(self, value: Any, spec: PartitionSpec) -> Any:
        sharding = NamedSharding(self._mesh, spec)
        return jax.make_array_from_callback(np.shape(value), sharding, lambda part: value[part])
