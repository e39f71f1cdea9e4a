"""The part of `check` that covers all inputs, and the tails of its outcomes."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import xarray as xr

from bnnprior.analysis.advice.problems import Advice
from bnnprior.analysis.analysis import Examination
from bnnprior.analysis.evidence.result import evidence_of
from bnnprior.analysis.plan import Batch, largest_batch
from bnnprior.analysis.survey.line import draw_line
from bnnprior.analysis.survey.new_inputs import NewInputs
from bnnprior.analysis.survey.observation import Observation
from bnnprior.analysis.survey.priors import priors_of
from bnnprior.analysis.survey.subject import Subject
from bnnprior.analysis.survey.survey import Survey
from bnnprior.graph.flatten import sample_node
from bnnprior.graph.handlers import WholePlates
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_words
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node, ancestors, sources_behind
from bnnprior.graph.outcomes import FIRST_STREAM, Outcome
from bnnprior.graph.rewrites.cut import cut
from bnnprior.graph.rewrites.sites import standardised
from bnnprior.graph.trace import trace_model
from bnnprior.graph.unfit_arguments import require_finite_features
from bnnprior.priors.anatomy import class_of, parameters_of
from bnnprior.priors.family import Family
from bnnprior.priors.tail import Tail
from bnnprior.tails.theory import tails_in

_FEWEST_MIXED = 16


def subject_of(call: ModelCall, batch: Batch, sites: list[str] | None, seed: Any) -> Subject:
    """Where the model mixes too many rows to run them all, a random batch stands for them."""
    if batch.sampler.graph.is_subsampled:
        with suppress(Exception):  # the model may count on the size of its subsample
            whole = call.under(WholePlates)
            return subject_of(whole, largest_batch(whole, trace_model, sites), sites, seed)
    require_finite_features(ancestors(site.node for site in batch.sampler.sites))
    sites = [site.name for site in batch.sampler.sites]
    if not batch.note or call.input is None:
        return Subject(call, batch.sampler.graph, sites)
    total = len(call.input)
    order = np.random.default_rng(seed_words(seed)).permutation(total)
    part = call.at_rows(np.sort(order[: max(batch.rows, _FEWEST_MIXED)]), total)
    return Subject(part, trace_model(part), sites)


def full_survey(
    call: ModelCall,
    subject: Subject,
    line: NewInputs | None,
    draws: int | None,
    seed: Any,
    progress: bool,
) -> tuple[Survey, list[Advice], dict[str, xr.Dataset], list[str]]:
    """The survey, its advice, the simulated outcomes, and notes on what the figures rest on."""
    examined = Examination(subject, evidence_of(subject, seed), line, draws, seed, progress)
    surveyor = examined.surveyor
    survey = replace(
        examined.survey,
        line=draw_line(line, subject, seed) if line else None,
        priors=priors_of(subject),
    )
    survey = replace(survey, predictive=survey.predictive.join(outcome_tails(subject)))
    if call.input is not None and getattr(subject.call.input, "shape", ()) != call.input.shape:
        survey = replace(survey, total_rows=len(call.input))
    notes, is_subsample = [*on_evidence(survey)], survey.rows < survey.total_rows
    if surveyor.is_scant:
        notes.append(
            f"The model is large, so the tables over all units rest on {survey.basis}, and are "
            "rough. A larger budget refines them."
        )
        if is_subsample:
            notes.append("On few inputs, more units look dead than are.")
    if survey.line and survey.line.is_thinned:
        count, points = survey.line.values.shape
        notes.append(f"To save time, the figure has {count} functions at {points} points.")
    for outcome in subject.outcomes:
        if Observation(outcome, subject).is_selected:
            notes.append(
                f"The data of {outcome.name} are not set beside its simulated values, since a "
                "factor stands for the rest of the rows."
            )
    return survey, examined.advice(), surveyor.groups(examined.tallies), notes


def on_evidence(survey: Survey) -> Iterator[str]:
    """A note on what the evidence rests on, or on why there is none."""
    if survey.no_evidence:
        yield f"There is no evidence, since {survey.no_evidence}."
    elif survey.evidence_rows == survey.total_rows:
        yield f"The evidence rests on all {survey.evidence_rows:,} rows."
    elif survey.evidence_rows:
        yield f"The evidence rests on {survey.evidence_rows:,} of the {survey.total_rows:,} rows."


def outcome_tails(subject: Subject) -> pd.DataFrame:
    """The tail of each outcome's first value, by theory."""
    rows = {}
    for outcome in subject.outcomes:
        tail = _tail(subject.graph, outcome)
        rows[outcome.name] = tail.beta, tail.status, tail.tail_index or math.nan, tail.reason
    return pd.DataFrame(rows.values(), [*rows], ["theory", "status", "tail_index", "theory_reason"])


def _tail(graph: Graph, outcome: Outcome) -> Tail:
    name, law, node = outcome.name, outcome.law, outcome.drawn
    if outcome.classes:
        return Tail(math.inf, reason="a class")
    is_count = class_of(law) is dist.Poisson and isinstance(law.rate, Node)
    if is_count:
        graph = graph.only({name: law.rate})
    elif Family.of(law).is_location_scale and node.op == "outcome" and not law.event_dim:
        site = Site(name, sample_node(name, node), law, stream=FIRST_STREAM - 1)
        site.node.sources |= sources_behind(parameters_of(law, Node))
        graph = standardised(
            replace(graph, sites=graph.sites | {name: site}).only({name: site.node})
        )
    else:
        return Tail.unknown(f"no rule for a {type(law).__name__} outcome")
    graph = cut(graph, {name: (range(1),) * len(graph.outputs[name].shape)})
    tail = tails_in(graph, graph.select([name]), 0, "both")[name]
    if is_count and tail.beta > 1:  # a count has its rate's tail only if that is the heavier one
        tail = Tail(1, "bound", "a Poisson count whose rate is lighter than an exponential")
    return tail
