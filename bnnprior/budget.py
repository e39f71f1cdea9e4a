"""How much work one call may spend on each of its parts.

Work is counted from the graph, in the time that JAX takes to draw one normal value. It is never
timed, so that a seed gives one answer on any machine. Two cores do about 7e7 a second.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

_LEAST, _MOST = 0.01, 1000
SHALLOW = 1e-12  # the probability at which a costly unit's survival curve ends


@dataclass(frozen=True)
class Budget:
    """Each part's work is `times` its default. A part that needs less than that takes less."""

    times: float = 1.0
    for_chains: float = 1.0  # this share of `further_steps`, where one call makes many fits

    @classmethod
    def of(cls, times: Any) -> "Budget":
        if not (isinstance(times, Real) and _LEAST <= float(times) <= _MOST):
            raise ValueError(
                f"budget multiplies the default work, and must be a number from {_LEAST} to "
                f"{_MOST}; got {times!r}."
            )
        return cls(float(times))

    @property
    def draws(self) -> float:
        """The work for the draws that describe the tails."""
        return 2e9 * self.times

    @property
    def mixed_draw(self) -> float:
        """The work for one draw of a model that mixes its rows. One that needs more gets fewer."""
        return 2e6 * self.times

    @property
    def survey(self) -> float:
        """The work for the tables over all inputs."""
        return 2.5e8 * self.times

    @property
    def survey_at_most(self) -> float:
        """The work for the tables over all inputs, where `survey` would leave too few draws."""
        return 3.6e9 * self.times

    @property
    def line(self) -> float:
        """The work for the functions of `plot_functions`."""
        return 3e8 * self.times

    @property
    def length_scale(self) -> float:
        return 1e8 * self.times

    @property
    def evidence_pass(self) -> float:
        """The work for one evaluation of the evidence, of which a search makes some tens."""
        return 3e6 * self.times

    @property
    def evidence_pass_at_most(self) -> float:
        """A network that needs more has no evidence. A small budget never takes it away."""
        return 1.5e7 * max(self.times, 1)

    @property
    def fit_group(self) -> float:
        """The work for each group that is computed from a fit, and for its held-out density."""
        return 2e9 * self.times

    @property
    def nuts_pass(self) -> float:
        """The most work for one pass over the data, if NUTS is to fit the model."""
        return 2e5 * max(self.times, 1)

    @property
    def further_steps(self) -> float:
        """The work up to which chains that have not mixed are taken further."""
        return 2e10 * self.times * self.for_chains

    @property
    def guide_steps(self) -> int:
        return max(round(5000 * self.times), 500)

    @property
    def probed_sites(self) -> int:
        return max(round(12 * self.times), 2)

    @property
    def probe_effort(self) -> float:
        """A probe never searches less than by default, since that could cost it its answer."""
        return max(self.times, 1)

    @property
    def chain_step(self) -> float:
        """The most work that one evaluation of a unit may take, if chains are to probe a doubt."""
        return 2e6 * self.times

    @property
    def shares(self) -> float:
        """The work for finding the weights that make a tail, at any site but the last."""
        return 2e7 * self.times

    @property
    def quick_chain_step(self) -> float:
        """The most work for one evaluation of a unit whose chains take only seconds."""
        return 1e4 * self.times

    @property
    def slow_chain_steps(self) -> float:
        """The work for one evaluation of all costlier units that get chains for a curve alone."""
        return 5e4 * self.times

    def survival_depth(self, step: float) -> float | None:
        """The least probability of a unit's survival curve, if one evaluation costs `step`."""
        if step <= self.quick_chain_step:
            return 1e-300
        return SHALLOW if step <= 2e5 * self.times else None
