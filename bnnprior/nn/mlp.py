"""The multilayer perceptron, with its activations and likelihoods."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bnnprior.arguments import check_choice, whole_number
from bnnprior.nn.layers import Scaling, as_input, check_prior, check_scaling, dense
from bnnprior.priors.limits import support_bounds

Activation = Callable[[jax.Array], jax.Array]

_NOT_ACTIVATIONS = {
    "dot_product_attention",
    "get_scaled_dot_general_config",
    "glu",
    "initializers",
    "log1mexp",
    "logmeanexp",
    "logsumexp",
    "one_hot",
    "scaled_dot_general",
    "scaled_matmul",
}


def activation_function(activation: str | Activation) -> Activation:
    """A callable as it is, or the function of that name in `jax.nn`; `"linear"` is the identity."""
    if callable(activation):
        return activation
    names = {name for name in dir(jax.nn) if not name.startswith("_")} - _NOT_ACTIVATIONS
    check_choice("activation", activation, sorted({*names, "linear"}))
    return getattr(jax.nn, "identity" if activation == "linear" else activation)


Likelihood = Literal["regression", "classification", "counts"] | None
LIKELIHOODS = ("regression", "classification", "counts")


def check_likelihood(likelihood: Likelihood, noise: Any) -> None:
    if likelihood is not None:
        check_choice("likelihood", likelihood, LIKELIHOODS)
    if likelihood in (None, "classification"):
        if noise is not None:
            raise ValueError(
                f'noise goes with likelihood="regression" or "counts", not with {likelihood!r}.'
            )
    elif isinstance(noise, dist.Distribution):
        if np.any(support_bounds(noise)[0] < 0):
            raise ValueError(
                "A prior for the noise must be positive, such as dist.HalfNormal(1); got "
                f"{type(noise).__name__}."
            )
    elif noise is not None and not (isinstance(noise, Real) and 0 < float(noise) < np.inf):
        raise ValueError(f"noise must be a standard deviation above 0, or a prior; got {noise!r}.")


def observe(likelihood: Likelihood, noise: Any, output: jax.Array, y: Any) -> None:
    """Sample the site `y`: one number or class for each input, or a row for several outputs."""
    *rows, width = output.shape
    if isinstance(noise, dist.Distribution):
        noise = numpyro.sample("noise", noise)
    single = output[..., 0] if width == 1 else output
    if likelihood == "classification":
        law = dist.Bernoulli(logits=single) if width == 1 else dist.Categorical(logits=output)
    else:
        law = _law_of_numbers(likelihood, single, noise).to_event(int(width > 1))
    if y is not None:
        y = _targets(y, law.shape(), likelihood, max(width, 2))
    with numpyro.plate_stack("inputs", rows):
        numpyro.sample("y", law, obs=y)


def _law_of_numbers(likelihood: Likelihood, output: jax.Array, noise: Any) -> dist.Distribution:
    if likelihood == "regression":
        return dist.Normal(output, 1.0 if noise is None else noise)
    with numpyro.validation_enabled(False):  # a sampler's start may make a rate underflow
        if noise is None:
            return dist.Poisson(jnp.exp(output))
        # Its mean is exp(output). In logits the density stays finite under a wide prior.
        return dist.NegativeBinomialLogits(noise**-2, output + 2 * jnp.log(noise))


def _targets(y: Any, shape: tuple[int, ...], likelihood: Likelihood, classes: int) -> jax.Array:
    are_classes = likelihood == "classification"
    # A column would broadcast against a row of outputs, and fit the wrong thing in silence.
    if np.shape(y) not in (shape, (*shape, 1)):
        kind = "the number of a class" if are_classes else "a value of each output"
        raise ValueError(f"y must have shape {shape}, {kind} for each input; got {np.shape(y)}.")
    if not isinstance(y, jax.core.Tracer):
        values = np.asarray(y)
        numbers = values * 1.0 if values.dtype.kind in "biuf" else np.full(values.shape, np.nan)
        valid, rule = np.isfinite(numbers), "finite numbers"
        if are_classes:
            valid, rule = np.isin(numbers, range(classes)), f"classes from 0 to {classes - 1}"
        elif likelihood == "counts":
            valid, rule = valid & (numbers == np.abs(numbers).round()), "whole numbers from 0"
        if not valid.all():
            raise ValueError(f"y must hold {rule}, but it holds {str(values[~valid].flat[0])!r}.")
    return jnp.reshape(as_input(y), shape).astype(float if likelihood == "regression" else int)


_MOST_LAYERS = 1000


@dataclass(frozen=True, init=False, eq=False, repr=False)
class MLP:
    """An immutable NumPyro model `(x, y=None)` with the sites `layer1`, `layer2`, ...

    Args:
        widths: The width of every layer, the output included.
        prior: One weight prior, or one per layer. Standard normal by default.
        activation: A name in `jax.nn`, `"linear"`, or any callable.
        bias: None, one bias prior, or one per layer with None where there is no bias.
        scaling: None, `"he"` or `"lecun"`; see `dense`.
        post: Also record every layer's activations, as `layer1_post`, ...
        likelihood: `"regression"` observes the last layer with Gaussian noise, as the site `y`.
            `"classification"` takes it as logits: of two classes if it has one unit.
            `"counts"` takes it as the log of a count's mean.
        noise: A number or a prior for one. For regression it is the noise's standard deviation,
            1 by default. Counts are Poisson without it, and negative binomial with it: their rate
            then varies by this share of itself.
    """

    widths: tuple[int, ...]
    prior: tuple[dist.Distribution, ...]
    activation: str | Activation
    bias: tuple[dist.Distribution | None, ...]
    scaling: Scaling
    post: bool
    likelihood: Likelihood
    noise: float | dist.Distribution | None

    def __init__(
        self,
        widths: Sequence[int],
        *,
        prior: dist.Distribution | Sequence[dist.Distribution] | None = None,
        activation: str | Activation = "relu",
        bias: dist.Distribution | Sequence[dist.Distribution | None] | None = None,
        scaling: Scaling = None,
        post: bool = False,
        likelihood: Likelihood = None,
        noise: float | dist.Distribution | None = None,
    ) -> None:
        listed = isinstance(widths, Iterable) and not isinstance(widths, str)
        sizes = tuple(whole_number("Each width", width) for width in widths) if listed else ()
        if not 1 <= len(sizes) <= _MOST_LAYERS:
            got = f"{len(sizes)} layers" if listed else repr(widths)
            raise ValueError(
                f"widths must list 1 to {_MOST_LAYERS} layers, such as [64, 64, 1]; got {got}."
            )
        priors = _per_layer("prior", dist.Normal() if prior is None else prior, len(sizes))
        biases = _per_layer("bias", bias, len(sizes))
        for weight_prior, bias_prior in zip(priors, biases, strict=True):
            check_prior("Each prior", weight_prior)
            if bias_prior is not None:
                check_prior("Each bias", bias_prior)
        activation_function(activation)
        check_scaling(scaling)
        check_likelihood(likelihood, noise)
        vars(self).update(
            widths=sizes,
            prior=priors,
            activation=activation,
            bias=biases,
            scaling=scaling,
            post=post,
            likelihood=likelihood,
            noise=noise,
        )

    def __call__(self, x: Any, y: Any = None) -> jax.Array:
        """Return the last layer's pre-activations."""
        activate = activation_function(self.activation)
        layers = zip(self.widths, self.prior, self.bias, strict=True)
        for depth, (width, prior, bias) in enumerate(layers, 1):
            units = dense(f"layer{depth}", x, width, prior=prior, bias=bias, scaling=self.scaling)
            x = activate(units)
            if self.post:
                x = numpyro.deterministic(f"layer{depth}_post", x)
        if self.likelihood is not None:
            observe(self.likelihood, self.noise, units, y)
        elif y is not None:
            advice = 'To fit it, pass likelihood="regression", "classification" or "counts".'
            warnings.warn(f"This MLP has no likelihood, so y has no effect. {advice}", stacklevel=2)
        return units

    def __repr__(self) -> str:
        activation = getattr(self.activation, "__name__", self.activation)
        parts = [str(list(self.widths)), f"prior={_shown(self.prior)}", f"{activation=}"]
        if any(bias is not None for bias in self.bias):
            parts.append(f"bias={_shown(self.bias)}")
        options = {name: vars(self)[name] for name in ("scaling", "post", "likelihood")}
        parts += [f"{name}={value!r}" for name, value in options.items() if value]
        if self.noise is not None:
            learned = isinstance(self.noise, dist.Distribution)
            parts.append(f"noise={_call_of(self.noise) if learned else self.noise}")
        return f"MLP({', '.join(parts)})"


def _per_layer(name: str, value: Any, layers: int) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        return (value,) * layers
    if len(value) != layers:
        raise ValueError(
            f"{name} lists {len(value)} distributions, but there are {layers} layers. "
            "Give one for all layers, or one per layer, the output included."
        )
    return tuple(value)


def _shown(priors: Sequence[dist.Distribution | None]) -> str:
    names = ["None" if prior is None else _call_of(prior) for prior in priors]
    return names[0] if len(set(names)) == 1 else f"[{', '.join(names)}]"


def _call_of(prior: dist.Distribution) -> str:
    parameters = [vars(prior).get(name) for name in prior.arg_constraints]
    plain = parameters and all(isinstance(value, int | float) for value in parameters)
    shown = zip(prior.arg_constraints, parameters, strict=True)
    arguments = ", ".join(f"{name}={value:g}" for name, value in shown) if plain else "..."
    return f"{type(prior).__name__}({arguments})"
