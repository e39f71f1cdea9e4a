"""Tuning a model's own keyword arguments."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import optimize

from bnnprior.arguments import check_choice
from bnnprior.graph.inputs import ModelCall
from bnnprior.workflow.tuning.wishes import MET, OutOfReach, Wish, solve

Ranges = Mapping[str, tuple[float, float]]


class Keywords:
    """Each range as the stretch from 0 to 1: in logarithms, if it is positive."""

    def __init__(self, call: ModelCall, over: Ranges) -> None:
        if not isinstance(over, Mapping) or not over:
            raise TypeError(f'over must be a dict such as {{"shape": (0.3, 4)}}; got {over!r}.')
        parameters = inspect.signature(call.model).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        for name, ends in over.items():
            if not takes_any:
                check_choice("keyword of the model,", name, list(parameters)[len(call.args) :])
            if name in call.kwargs:
                raise ValueError(f"{name!r} is in both over and model_kwargs. Leave it out of one.")
            numbers = np.asarray(ends)
            is_range = numbers.shape == (2,) and numbers.dtype.kind in "iuf"
            if not (is_range and np.isfinite(numbers).all() and ends[0] < ends[1]):
                raise ValueError(
                    f"The range of {name!r} must be (low, high), rising; got {ends!r}."
                )
        self.ranges = over
        self.have_defaults = all(
            name in parameters and parameters[name].default is not inspect.Parameter.empty
            for name in over
        )

    def values(self, point: Iterable[float]) -> dict[str, float]:
        return {
            name: float(low * (high / low) ** at if low > 0 else low + at * (high - low))
            for (name, (low, high)), at in zip(self.ranges.items(), point, strict=True)
        }

    def meeting(
        self, wishes: Sequence[Wish], measure: Callable[[dict[str, float]], list[float]], must: bool
    ) -> dict[str, float]:
        """The values that meet the wishes. Unless they `must`, the nearest will do."""
        spans = (f"{name} from {low:g} to {high:g}" for name, (low, high) in self.ranges.items())
        lever, count = f"tuning {', '.join(spans)}", len(self.ranges)

        @functools.cache
        def measured(*point: float) -> list[float]:
            return measure(self.values(point))

        def misses(shifted: np.ndarray) -> np.ndarray:
            return np.nan_to_num([*map(Wish.miss, wishes, measured(*shifted - 1))], nan=1e3)

        if must and len(wishes) == count == 1:
            return self.values([solve(wishes[0], lambda at: measured(at)[0], 0.5, (0, 1), lever)])
        # From 1 to 2, since the steps of its differences are relative to the point.
        options = {"diff_step": 0.005, "xtol": 1e-3, "ftol": 1e-3, "max_nfev": 20}
        fit = optimize.least_squares(misses, np.full(count, 1.5), bounds=(1, 2), **options)
        worst = np.abs(fit.fun).argmax()
        if must and abs(fit.fun[worst]) > MET:
            points = [fit.x - 1, *itertools.product([0.0, 1.0], repeat=count)]
            found = [measured(*point)[worst] for point in points]
            message = str(OutOfReach.of(wishes[worst], found, lever))
            if len(wishes) > 1:
                message += f" Beside the other wishes, the nearest is {found[0]:.3g}."
            raise OutOfReach(message)
        return self.values(fit.x - 1)


class WithKeywords:
    """A model with new defaults, which a caller can still override."""

    def __init__(self, model: Callable[..., Any], values: Mapping[str, float]) -> None:
        self.__wrapped__, self.values = model, values
        listed = ", ".join(f"{name}={value:g}" for name, value in values.items())
        self.__name__ = f"{getattr(model, '__name__', type(model).__name__)}, with {listed}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = list(inspect.signature(self.__wrapped__).parameters)[: len(args)]
        defaults = {name: value for name, value in self.values.items() if name not in given}
        return self.__wrapped__(*args, **defaults | kwargs)
