"""The words of notes and warnings: how a model was read, and what was chosen or left out."""

_FACTOR = "The factor {site!r} is read as "
_CHECK_THE_FIT = "Check that the priors, the noise and the training data are those of the fit."
_DATA = "The data of {site!r} "

_OF_MODELS = {
    "factor.likelihood": _FACTOR + "a likelihood, so the prior's figures leave it out.",
    "factor.prior": _FACTOR + "a part of the prior, which draws cannot follow, so what depends on "
    "it has no figure.",
    "factor.guessed": "{reading} If that is wrong, check "
    'bp.with_factor_roles(model, {{{site!r}: "{other}"}}).',
    "prior.half_overridden": "{law} replaces its parent's {method} alone, so the draws of {site!r} "
    "need not follow the density that a fit uses. Define both sample and log_prob.",
    "prior.strays": "{percent:.3g}% of the draws of {site!r} lie outside the support that its "
    "{law} declares, such as {value:.4g}, so they are not of the prior that a fit uses. Give a "
    "mixture its support=, and truncate a law nearer to its bulk.",
    "outcome.not_simulated": "The site {site!r} could not be simulated: {cause}.",
    "outcome.random_data": _DATA + "differ from draw to draw, and were left out.",
    "outcome.selected": "The data of {site} are not set beside its simulated values, since a "
    "factor stands for the rest of the rows.",
}
_OF_DATA = {
    "data.shape": _DATA + "has shape {given}, but the model predicts shape {shape}. Give one value "
    "for each input, in that shape.",
    "data.not_numbers": _DATA + "must be numbers, but it holds {value!r}. Number any classes "
    "from 0.",
    "data.breaks_a_rule": _DATA + "must hold {rule}, but at position {position} it holds "
    "{values:all}. Mend or leave out such rows; there are {count:,}.",
    "data.classes": "classes from 0 to {last}",
    "data.support": "values that a {law} law can take",
    "data.interior": "values inside the range of a {law} law, at whose ends it has no finite "
    "density",
    "data.finite": "finite numbers",
    "data.index": "An index into {site!r} must be from 0 to {last}, but at position {position} it "
    "is {index}, and JAX would take another value without a word. Number the groups from 0, and "
    "give the site one value for each, new ones included.",
}
_OF_PLANS = {
    "plan.some_rows": "The model may mix its rows, and all {total:,} would take too long, so it "
    "was run on rows {first:,} to {last:,} alone. Pass the batch that you mean.",
    "plan.one_row": "Only input {row:,} of {rows:,} was drawn, to save time.",
    "plan.element": "{opening} table describes element {element} of each site, cut to its number "
    "of axes. For a batch the first is the input; the index chooses another.",
    "plan.padding": "In {site} that element lies in a padded {place}, where part of the filter "
    "sees only zeros. The middle is at the index {middle}. The table of layers covers all "
    "positions.",
    "plan.last_step": "A recurrent cell is described at its last step. Name any other in sites.",
    "plan.fewer_draws": "A draw of this model is slow, so {draws:,} were taken. More draws narrow "
    "the intervals.",
    "plan.fewer_units": "To save {saved}, at most {units} units of each site were kept.",
    "survey.scant": "The model is large, so the tables over all units rest on {basis}, and are "
    "rough. A larger budget refines them.",
    "survey.few_inputs": "On few inputs, more units look dead than are.",
    "survey.thin_line": "To save time, the figure has {functions} functions at {points} points.",
    "evidence.none": "There is no evidence, since {cause}.",
    "evidence.all_rows": "The evidence rests on all {rows:,} rows.",
    "evidence.some_rows": "The evidence rests on {rows:,} of the {total:,} rows.",
    "probe.not_run": "The probe was not run.",
    "probe.too_many": "Only {count} sites are probed. Name the ones you want in sites, or raise "
    "the budget.",
    "no_figure": "There is no figure, since {cause}.",
}
_OF_FITS = {
    "fit.extra_sites": "The posterior has sites that this model lacks, and they were ignored: "
    "{sites:quoted}. If they feed the units, pass the model that was fitted.",
    "fit.reverse_scan": "Site {site!r} is sampled in a reverse scan, which NumPyro stores in "
    "either order. Its steps were read in the order of xs, as MCMC stores them for a model with a "
    "deterministic site. A guide's draws need reversing.",
    "fit.other_weights": "Under this model's priors, the fit's normals do not give its weights. "
    + _CHECK_THE_FIT,
    "fit.other_energy": "At one of the posterior's draws the model has a potential energy of "
    "{ours:.6g}, but the fit stored {stored:.6g}. " + _CHECK_THE_FIT,
    "fit.other_units": "With the posterior's weights and the fit's inputs, the model does not give "
    "the values of {site!r} that the fit stored. Check that its activation, and the training data "
    "and its scaling, are those of the fit.",
    "fit.not_taken": "{doubt} So these arguments were not taken for the training data.",
    "fit.held_out": "These observations are not those of the fit. Pass the training data as "
    "fit_args.",
    "fit.retrained": "The posterior is read with its trained parameters, the prior with their "
    "initial values.",
    "fit.container_lacks": "The container lacks {what}: {cause}.",
    "fit.sites_left_out": "Left out, as they need a site that the posterior lacks: {sites:all}.",
    "fit.no_tables": "The posterior's tables over all inputs are left out: {cause}.",
    "fit.no_functions": "The posterior's functions are left out: {cause}.",
    "fit.no_held_out": "There is no held-out density: {cause}.",
    "fit.no_training_inputs": "The training inputs were not run: {cause}.",
    "fit.nothing_away": "Nothing was run away from the inputs: {cause}.",
    "fit.a_point": "The fit is a single point, which is no typical draw, so it gets no advice. A "
    "hidden layer's sd and kurtosis are across its units.",
    "fit.chains_not_judged": "The model is large, so too few draws were run to judge the chains.",
    "fit.prior_not_judged": "These figures may not be the fit's, since {cause}. So the prior was "
    "not judged against it.",
    "fit.few_of_the_prior": "Too few draws of the prior were run to look for a conflict.",
    "mixing.disagree": "No estimate: the chains disagree (R-hat {rhat:.2f}, above {limit}). It "
    "needs {needed} draws in all, and maybe far more: hidden units can swap places between chains.",
    "mixing.too_few": "No estimate: {draws:,} draws give {exceedances:.0f} effective exceedances, "
    "and a fit needs {limit}. It needs at least {needed:,} draws in all.",
}
_OF_SCORES = {
    "score.none": "No score, since {cause}.",
    "score.hold_out": "To score it on other rows, check it on those, with the training data as "
    "fit_args.",
    "score.not_plain": "No loo: it needs draws of the plain posterior, and this one is {kind}.",
    "score.no_data": "No loo: it needs the training data. Pass y too, or fit_args.",
    "score.no_room": "No loo: {cause}.",
    "score.no_likelihood": "No loo: the model has no likelihood.",
    "score.not_by_row": "No loo: its likelihood does not factor over the rows.",
    "score.few_draws": "No loo: it needs {draws} draws with finite likelihoods.",
    "score.stuck": "No loo: a chain never moved.",
    "score.high_k": "{high:,} of {total:,} observations have a Pareto k above {limit:.2f}, so its "
    "loo is unreliable.",
    "score.thinned": "To save memory, its loo rests on {draws:,} of the draws.",
    "score.seen_rows": "{seen:,} of the {total:,} held-out rows are also training rows.",
    "score.not_mixed": "Its chains did not mix, so its scores may be wrong.",
    "score.other_data": "The fits' data differ, so their {kind} cannot be compared.",
    "score.other_measure": "One fit gives the data a probability and another a density, so their "
    "{kind} cannot be compared.",
}
_OF_VERDICTS = {
    "verdict.as_the_probe_says": "{reason}",
    "verdict.measured": "The probe measures the theory's β.",
    "verdict.pinned": "β is pinned from both sides: the theory proves that the tail is no heavier, "
    "and the probe finds weights that make it this heavy.",
    "verdict.lighter_than_the_bound": "The probe measures a lighter tail than the theory's bound, "
    "as it may.",
    "verdict.no_theory": "The theory has no value to compare, so the probe's β stands alone.",
    "verdict.empty_bound": "The theory's bound allows any tail, so the probe's β stands alone.",
    "verdict.other_beta": "The probe measures β = {probe:.3g}, {compared} than the theory's "
    "{theory:.3g}. If you registered a prior with tail_of, check its β against its density.",
    "verdict.other_limits": "The probe gives no number, but shows a tail that is {compared} than "
    "the theory's β of {theory:.3g}. If you registered a prior with tail_of, check its β against "
    "its density.",
}
WORDING = _OF_MODELS | _OF_DATA | _OF_PLANS | _OF_FITS | _OF_SCORES | _OF_VERDICTS
