"""JAX's pure primitives: a row for each, with what holds of it in every analysis.

An analysis adds only its own arithmetic. A primitive without a row is run by JAX as it stands,
and nothing is assumed of it.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bnnprior.graph.functions import FUNCTIONS, Function

Kind = Literal["elementwise", "movement", "reduction", "ordering", "product", "other"]


@dataclass(frozen=True)
class Operation:
    """What is known of one primitive.

    Attributes:
        data: The operands whose values it computes with. The others hold positions or a choice, or
            for a quotient the divisor.
        linear: Whether it is linear in all those `"together"`, as a sum is, or in `"each"`.
        picks: Its result is one of their values, give or take the sign: the larger, the smaller,
            or either.
        reshapes: It gives its one operand another shape, and keeps every element.
        along: The parameter that names the axes which it works along. It treats each position of
            the other axes alone.
        compares: The same comparison in NumPy.
        function: What is known of a real function of one variable.
        work: The time for each element, in that of drawing one normal with JAX. For a product it is
            the time for each term.
    """

    kind: Kind = "other"
    data: slice = field(default_factory=lambda: slice(None))
    linear: Literal["together", "each"] | None = None
    picks: Literal["larger", "smaller", "either"] | None = None
    reshapes: bool = False
    along: str | None = None
    compares: np.ufunc | None = None
    function: Function | None = None
    work: float = 0.02

    @property
    def is_sum(self) -> bool:
        """Whether it adds up elements: over axes, a window, or all that land at one position."""
        return self.kind == "reduction" and self.linear is not None

    @property
    def is_extreme(self) -> bool:
        """Whether it takes the largest or the smallest of such elements."""
        return self.kind == "reduction" and self.picks is not None


UNKNOWN = Operation()
_SLOW = 0.5  # it takes a series to compute
_FIRST, _FIRST_TWO, _AROUND_POSITIONS = slice(1), slice(2), slice(0, 3, 2)

_ELEMENTWISE = Operation("elementwise")
_LINEAR = replace(_ELEMENTWISE, linear="together")
_MOVEMENT = Operation("movement", linear="together")
_RESHAPING = replace(_MOVEMENT, reshapes=True)
_OVER_AXES = Operation("reduction", along="axes")
_RUNNING = Operation("reduction", along="axis")
_OVER_WINDOWS = Operation("reduction", along="window_dimensions")
_SCATTERED = Operation("reduction", _AROUND_POSITIONS)

OPERATIONS = {
    **{
        name: replace(_ELEMENTWISE, function=each, work=_SLOW if each.is_slow else UNKNOWN.work)
        for name, each in FUNCTIONS.items()
    },
    "abs": replace(_ELEMENTWISE, picks="larger"),
    "add": _LINEAR,
    "add_any": _LINEAR,
    "and": _ELEMENTWISE,
    "argmax": _OVER_AXES,
    "argmin": _OVER_AXES,
    "broadcast_in_dim": _RESHAPING,
    "clamp": replace(_ELEMENTWISE, picks="either"),
    "concatenate": replace(_MOVEMENT, along="dimension"),
    "conv_general_dilated": Operation("product", linear="each", work=0.005),
    "convert_element_type": _ELEMENTWISE,
    "copy": _LINEAR,
    "cumlogsumexp": _RUNNING,
    "cummax": replace(_RUNNING, picks="larger"),
    "cummin": replace(_RUNNING, picks="smaller"),
    "cumprod": _RUNNING,
    "cumsum": replace(_RUNNING, linear="together"),
    "div": replace(_LINEAR, data=_FIRST),
    "dot_general": Operation("product", linear="each", work=0.01),
    "dynamic_slice": replace(_MOVEMENT, data=_FIRST),
    "dynamic_update_slice": replace(_MOVEMENT, data=_FIRST_TWO),
    "eq": replace(_ELEMENTWISE, compares=np.equal),
    "gather": replace(_MOVEMENT, data=_FIRST),
    "ge": replace(_ELEMENTWISE, compares=np.greater_equal),
    "gt": replace(_ELEMENTWISE, compares=np.greater),
    "integer_pow": _ELEMENTWISE,
    "is_finite": _ELEMENTWISE,
    "le": replace(_ELEMENTWISE, compares=np.less_equal),
    "lt": replace(_ELEMENTWISE, compares=np.less),
    "max": replace(_ELEMENTWISE, picks="larger"),
    "min": replace(_ELEMENTWISE, picks="smaller"),
    "mul": replace(_ELEMENTWISE, linear="each"),
    "name": _LINEAR,
    "ne": replace(_ELEMENTWISE, compares=np.not_equal),
    "neg": _LINEAR,
    "not": _ELEMENTWISE,
    "or": _ELEMENTWISE,
    "pad": _MOVEMENT,
    "pow": replace(_ELEMENTWISE, work=_SLOW),
    "random_bits": Operation(work=1.0),
    "random_gamma": Operation(work=150.0),
    "reduce_and": _OVER_AXES,
    "reduce_max": replace(_OVER_AXES, picks="larger"),
    "reduce_min": replace(_OVER_AXES, picks="smaller"),
    "reduce_or": _OVER_AXES,
    "reduce_prod": _OVER_AXES,
    "reduce_sum": replace(_OVER_AXES, linear="together"),
    "reduce_window_max": replace(_OVER_WINDOWS, picks="larger"),
    "reduce_window_min": replace(_OVER_WINDOWS, picks="smaller"),
    "reduce_window_sum": replace(_OVER_WINDOWS, linear="together"),
    "rem": _ELEMENTWISE,
    "reshape": _RESHAPING,
    "rev": replace(_MOVEMENT, along="dimensions"),
    "scatter": replace(_MOVEMENT, data=_AROUND_POSITIONS),
    "scatter-add": replace(_SCATTERED, linear="together"),
    "scatter-max": replace(_SCATTERED, picks="larger"),
    "scatter-min": replace(_SCATTERED, picks="smaller"),
    "select_n": replace(_LINEAR, data=slice(1, None)),
    "slice": _MOVEMENT,
    "sort": Operation("ordering", picks="larger", along="dimension"),
    "split": replace(_MOVEMENT, along="axis"),
    "squeeze": _RESHAPING,
    "stack": _MOVEMENT,
    "stop_gradient": _LINEAR,
    "sub": _LINEAR,
    "tan": _ELEMENTWISE,
    "tile": _MOVEMENT,
    "top_k": Operation("ordering", picks="larger"),
    "transpose": _RESHAPING,
    "unstack": _MOVEMENT,
}
