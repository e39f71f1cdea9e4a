"""The probe's HMC and SMC against BlackJAX's, on the cases of the probe's own benchmarks.

Needs `pip install blackjax`. Usage: against_blackjax.py [CASES]. About ten minutes.
"""

import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import integrators, metrics, trajectory
from laws import print_header, print_row
from probe_grid import GRID, network
from probe_survival import CASES, P

from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Target
from bnnprior.graph.trace import trace_model
from bnnprior.tails.chains import ladder
from bnnprior.tails.chains.moves import Chains
from bnnprior.tails.chains.reading import read_tail
from bnnprior.tails.chains.smc import RUNS, Levels, Population
from bnnprior.tails.chains.unit import LEAPFROG_STEPS, Unit


class WithTheirHMC(Unit):
    def _trajectory(self, constants: Any, k: Any, z: Any, momentum: Any, step: Any) -> Any:
        def log_density(z: jax.Array) -> jax.Array:
            height, energy = self._run(constants, z)
            return k * height - energy

        kinetic = metrics.default_metric(jnp.ones(len(z))).kinetic_energy
        integrate = trajectory.static_integration(integrators.velocity_verlet(log_density, kinetic))
        start = integrators.new_integrator_state(log_density, z, momentum)
        end = integrate(start, step, LEAPFROG_STEPS)
        gained = kinetic(end.momentum) - kinetic(momentum)
        return end.position, *self._run(constants, end.position), gained


class OnlyHMC(Chains):
    """As many gradients and evaluations, without the moves that rescale and swap."""

    def sweep(self, k: float) -> None:
        for _ in range(2):
            self._hmc(k)

    def follow(self, old_k: float, k: float) -> None:
        pass


def target_of(model: Any, x: Any, side: Any) -> Target:
    graph = trace_model(ModelCall.of(model, [x], None))
    return Target.of(graph, f"layer{len(model.widths)}", None, side)


def on_the_grid(unit_class: type[Unit], chains: type[Chains], count: int) -> list[object]:
    ladder.Chains, errors, start = chains, [], time.perf_counter()
    for number in np.random.default_rng(0).permutation(len(GRID))[:count].tolist():
        model, x, truth = network(number)
        unit = unit_class.of(target_of(model, x, "both"))
        probe = read_tail(ladder.climb(unit, np.random.default_rng(number), 1, lambda: None))
        errors.append(abs(probe.beta / truth - 1))
    resolved = np.array(errors)[np.isfinite(errors)]
    seconds = (time.perf_counter() - start) / count
    return [f"{len(resolved)} of {count}", f"{resolved.max(initial=0):.2%}", f"{seconds:.1f}"]


@cache  # so that it is compiled once for all seeds, as ours is
def their_step(unit: Unit, sweeps: int) -> Callable[..., Any]:
    def step(key: Any, state: Any, share: Any, size: Any, top: Any) -> Any:
        def part(z: jax.Array, i: int) -> jax.Array:
            return jnp.nan_to_num(unit._run(unit._constants, z)[i], nan=-jnp.inf, neginf=-jnp.inf)

        options = {"step_size": size, "inverse_mass_matrix": jnp.ones(unit.size)}
        return blackjax.tempered_smc(
            lambda z: -part(z, 1),
            lambda z: top * part(z, 0),
            blackjax.hmc.build_kernel(),
            blackjax.hmc.init,
            blackjax.smc.extend_params(options | {"num_integration_steps": LEAPFROG_STEPS}),
            blackjax.smc.resampling.systematic,
            num_mcmc_steps=sweeps,
        ).step(key, state, share)

    return jax.jit(jax.vmap(step, (0, 0, None, None, None)))


def their_smc(population: Population, ks: np.ndarray) -> Levels:
    """The same levels, particles and number of gradients, and the same rule for the step."""
    unit, (drawn, start) = population.unit, population._prior_draws()
    with jax.enable_x64(True):
        run = their_step(unit, population.sweeps)
        state = jax.vmap(blackjax.smc.tempered.init)(start.z.reshape(RUNS, -1, unit.size))
        heights, size, key = [drawn], 0.25, jax.random.key(population.rng.integers(2**31))
        for level, k in enumerate(ks[1:]):
            keys = jax.random.split(jax.random.fold_in(key, level), RUNS)
            state, _ = run(keys, state, k / ks[-1], size, ks[-1])
            # Its particles are weighted for the new level and moved at the old one.
            moved, info = run(
                jax.vmap(jax.random.fold_in, (0, None))(keys, 1), state, k / ks[-1], size, ks[-1]
            )
            state, accepted = moved, np.nan_to_num(info.update_info.acceptance_rate).mean()
            size = float(min(size * np.exp(accepted - 0.7), 0.5))
            z = np.asarray(state.particles).reshape(-1, unit.size)
            heights.append(unit.at(z).height.reshape(RUNS, -1))
    return Levels(ks, heights)


def at_far_tail(name: str, seeds: int = 5) -> list[str]:
    """The median error of the way up, in decades, and its time."""
    model, x, t = CASES[name]
    unit, errors, times = Unit.of(target_of(model, x, "right")), [], []

    def timed(work: Callable[..., Levels], *args: Any) -> Levels:
        start, levels = time.perf_counter(), work(*args)
        times.append(time.perf_counter() - start)
        errors.append(abs(levels.log_survival(np.log([t]))[0][0] - np.log(P)) / np.log(10))
        return levels

    for seed in range(seeds):
        population = Population(unit, np.random.default_rng(seed), 1, lambda: None)
        timed(their_smc, population, timed(population.ascend, -np.log(P)).k)
    return [f"{np.median(errors[i::2]):.2g}, {np.median(times[i::2]):.1f} s" for i in (0, 1)]


if __name__ == "__main__":
    print_header(["Unit", "Our SMC", "BlackJAX's"])
    for name in [*CASES][:3]:  # the last has no moments to tilt by
        print_row([name, *at_far_tail(name)])
    print()
    print_header(["Moves", "Resolved", "Worst error", "Seconds"])
    for name, parts in {
        "ours": (Unit, Chains),
        "BlackJAX's HMC, with our other moves": (WithTheirHMC, Chains),
        "BlackJAX's HMC alone": (WithTheirHMC, OnlyHMC),
    }.items():
        print_row([name, *on_the_grid(*parts, int(sys.argv[1]) if sys.argv[1:] else 40)])
