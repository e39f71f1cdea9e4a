"""Running a fit: NUTS until its chains mix or the budget ends, or else a guide."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from tqdm.auto import tqdm

from bnnprior.analysis.advice.fit import have_mixed
from bnnprior.analysis.evidence.roles import has_data
from bnnprior.analysis.review import mixing_in
from bnnprior.analysis.row_dependence import sums_over_rows
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Surveyor
from bnnprior.arguments import check_choice, whole_number
from bnnprior.draws.densities import log_likelihoods
from bnnprior.draws.posterior.guides import GuideSource
from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.draws.source import Source, Training
from bnnprior.findings import Finding
from bnnprior.graph.cost import Cost, require_memory
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_words
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import ancestors, latent_behind
from bnnprior.graph.scans import without_steps
from bnnprior.inference.coordinates import NO_START
from bnnprior.inference.guide import BATCH, fitted_guide
from bnnprior.inference.nuts import Arrays, NutsChains

Inference = Literal["auto", "nuts", "guide"]
DRAWS = 1000
MOST_FOR_NUTS = 50_000  # latent values
_FEWEST_PER_CHAIN, _MOST_DRAWS, _MOST_CHAINS = 8, 100_000, 64
_WARMUP = (150, 1000)  # as long as a chain, within these limits
_COPIES = 2  # of each weight: itself and its normal
_LONGEST = 16  # times their first length, for chains that have not mixed
ACCEPTANCE = 0.85  # NumPyro's 0.8 lets learned tails diverge in over 1% of the steps
# The work of one of NUTS's steps: so much for each unit of a pass, and its own.
_FOR_A_GRADIENT, _OF_A_STEP = 0.5, 1000


@dataclass(frozen=True)
class FitOptions:
    """The keywords that `fit` and `compare` share."""

    inference: Inference = "auto"
    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    seed: Any = 0
    progress: bool = True
    target_accept_prob: float = ACCEPTANCE

    def __post_init__(self) -> None:
        check_choice("inference", self.inference, get_args(Inference))
        seed_words(self.seed)
        if not (isinstance(share := self.target_accept_prob, float) and 0 < share < 1):
            raise ValueError(f"target_accept_prob must lie between 0 and 1, got {share!r}.")
        for name, most in [
            ("chains", _MOST_CHAINS),
            ("draws", _MOST_DRAWS),
            ("warmup", _MOST_DRAWS),
        ]:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value))
                if value > most:
                    raise ValueError(f"A fit takes at most {most:,} for {name}, got {value:,.0f}.")

    @property
    def per_chain(self) -> int:
        """An even number, so that half of them can give way to later ones."""
        return max(2 * math.ceil((self.draws or DRAWS) / self.chains / 2), _FEWEST_PER_CHAIN)


class Fitted(NamedTuple):
    """A fit, as a source of latent values.

    Attributes:
        posterior: The same, as `check` takes it.
        notes: On how it was run.
        mixing_failed: The chains disagree on the outputs.
    """

    source: Source
    posterior: StoredDraws | tuple[Any, dict[str, Any]]
    notes: list[Finding]
    mixing_failed: bool = False


def subject_to_fit(call: ModelCall) -> Subject:
    """The call's subject, or an error if no fit of it could be right."""
    subject = Subject(call, Source())
    if call.has_masks:
        raise ValueError("A fit would take no notice of a masked array. Leave those rows out.")
    if not has_data(subject):
        raise ValueError(
            "The model observes nothing, so there is nothing to fit. Pass y, and give the model a "
            'likelihood such as numpyro.sample("y", ..., obs=y).'
        )
    for fault in filter(None, map(subject.fault_in, subject.outcomes)):
        raise ValueError(str(fault))
    for name, site in subject.graph.latent.items():
        if site.fixed_distribution().is_discrete:
            raise ValueError(
                f"The site {name!r} is discrete and has no data, and a fit needs gradients. "
                "Sum it out with a mixture, or run your own sampler and pass that to check."
            )
    return subject


def require_same_latent(unseen: Subject, trained: Subject) -> None:
    """Raise unless a fit of the one can predict the other."""
    ours, theirs = (
        {n: at.node.shape for n, at in s.graph.latent.items()} for s in (unseen, trained)
    )
    for name in (name for name in ours | theirs if ours.get(name) != theirs.get(name)):
        raise ValueError(
            f"The site {name!r} has the shape {theirs.get(name)} on the training rows and "
            f"{ours.get(name)} on others, so a fit cannot predict those. Give both the same "
            "columns, and the site a size that does not depend on the rows."
        )


def run_fit(subject: Subject, options: FitOptions, *, of_all_sites: bool = True) -> Fitted:
    """`of_all_sites=False` is content with chains that have mixed on the outputs."""
    obstacle = _obstacle(subject)
    if options.inference == "nuts" and obstacle:
        raise ValueError(f'NUTS cannot fit this model, since {obstacle}. Use inference="guide".')
    why = obstacle or (_too_large(subject) if options.inference == "auto" else None)
    key = jax.random.wrap_key_data(jnp.asarray(seed_words(options.seed)), impl="threefry2x32")
    style: dict[str, Any] = {"unit": "step", "leave": False, "disable": not options.progress}
    with tqdm(desc="fitting", **style) as bar:
        if why or options.inference == "guide":
            return _by_a_guide(subject, why or Finding("guide.asked"), key, bar)
        return _by_nuts(subject, options, of_all_sites, key, bar)


def _work_of_a_pass(graph: Graph) -> float:
    nodes = [*log_likelihoods(graph).values()]
    drawn = Cost.of(latent_behind(nodes).values()).work  # a fit does not draw its weights
    return Cost.of(nodes).work - drawn


def _too_large(subject: Subject) -> Finding | None:
    if (size := subject.graph.latent_values) > MOST_FOR_NUTS:
        return Finding("guide.many_values", size=size, limit=MOST_FOR_NUTS)
    times = _work_of_a_pass(subject.graph) / subject.call.budget.nuts_pass
    return Finding("guide.long_pass", times=times) if times > 1 else None


def _obstacle(subject: Subject) -> Finding | None:
    """What NUTS would get wrong."""
    call, params = subject.call.with_numpy_floats(), list[str]()
    if subject.graph.is_subsampled:
        return Finding("guide.random_density")

    def run() -> None:
        trace = handlers.trace(handlers.seed(call.model, 0)).get_trace(*call.args, **call.kwargs)
        trained = (site for site in trace.values() if site["type"] in ("param", "mutable"))
        params.extend(site["name"] for site in trained if jax.tree.leaves(site["value"]))

    with handled_by():
        jax.eval_shape(run)
    if params:
        return Finding("guide.parameters", params[0])
    # A site in a cond or a long scan counts as the key too, and NUTS samples that as any other.
    steps = ancestors(subject.graph.read_by_its_density)
    is_random = any(node.op == "random_bits" for node in steps)
    return Finding("guide.random_density") if is_random else None


def _by_a_guide(subject: Subject, why: Finding, key: jax.Array, bar: tqdm) -> Fitted:
    bar.reset(subject.call.budget.guide_steps)
    call, rows = subject.call, subject.rows
    has_many_rows = rows > 2 * BATCH and not subject.graph.is_subsampled
    by_row = sums_over_rows(call, rows) if has_many_rows else None
    guide, params, losses = fitted_guide(call, rows, by_row or [], key, bar.update)
    if not np.isfinite(losses[-len(losses) // 10 :]).any():
        raise ValueError(NO_START)
    source = GuideSource(guide, params)
    source.training = source.prior.training = Training(subject.call)
    return Fitted(source, (guide, params), [Finding("fit.by_a_guide", why=why, steps=len(losses))])


def _by_nuts(
    subject: Subject, options: FitOptions, of_all_sites: bool, key: jax.Array, bar: tqdm
) -> Fitted:
    call, kept, every = subject.call, options.per_chain, 1
    warmup = options.warmup or int(np.clip(kept, *_WARMUP))
    require_memory(options.chains * kept, _COPIES * subject.graph.latent_values, 0)
    bar.reset(options.chains * (warmup + kept))
    sites = {*map(without_steps, subject.graph.latent)}
    chains = NutsChains(
        call,
        sites,
        key,
        options.chains,
        warmup,
        bar.update,
        target_accept_prob=options.target_accept_prob,
    )
    draws = chains.sample(kept)
    step = _FOR_A_GRADIENT * _work_of_a_pass(subject.graph) + _OF_A_STEP
    while True:
        source = _stored(subject, *draws)
        at_all, at_outputs = mixing_in(Surveyor(subject.under(source), options.seed))
        can_go_on = 2 * every * draws[1]["n_steps"].sum() * step <= call.budget.further_steps
        can_go_on &= not options.draws and every < _LONGEST * call.budget.times
        if (has_mixed := have_mixed(at_all if of_all_sites else at_outputs)) or not can_go_on:
            break
        bar.total += options.chains * every * kept
        every *= 2
        later = chains.sample(kept // 2, every)
        draws = jax.tree.map(lambda old, new: np.hstack([old[:, 1::2], new]), draws, later)
    run = Finding(
        "fit.by_nuts", chains=options.chains, warmup=warmup, steps=every * kept, kept=kept
    )
    notes = (
        [run] if has_mixed else [run, Finding("fit.fixed_length" if options.draws else "fit.spent")]
    )
    return Fitted(source, source.stored, notes, not have_mixed(at_outputs))


def _stored(subject: Subject, values: Arrays, record: Arrays) -> StoredSource:
    stored = StoredDraws(values, has_chains=True, stats=record)
    source = StoredSource(stored, subject.call)
    source.training = source.prior.training = Training(subject.call)
    return source
