"""The words of the advice: first what a figure shows, then what to do."""

_UNIT_SCALE = (
    "The units of {site} have scale {value:.3g}{others:also}, where activations and the usual "
    "priors are made for about 1."
)
_PREDICTIONS = "The prior's predictions of {site}"
_ROUGH = "Every figure of the posterior is then rough."
_PULLED_LAYER = "The data pull the root mean square of {site} {pull}{others:also}. The prior "
_REFIT = "as with bp.rescaled, and see whether the new fit predicts better."
_UNMOVED = (
    "The data moved the units of {layers:few} by at most {moved:.2f} of the prior's standard "
    "deviation."
)
_FAVOUR = "The data of {site} favour"

_OF_LAYERS = {
    "layer.saturated": "{value:.0%} of the values of {site} lie where its activation is "
    "flat{others:also}. Those units pass on only a sign, and give a fit almost no gradient.",
    "layer.exploding": _UNIT_SCALE,
    "layer.vanishing": _UNIT_SCALE + " Little of the input gets through.",
    "layer.dead": "{value:.0%} of the units of {site} are flat at every input{others:also}, so "
    "they tell no two inputs apart and get no gradient.",
    "layer.collapsed": "In {site}, a unit's values at two inputs have correlation "
    "{value:.3f}{others:also}, so each draw treats all inputs nearly alike.",
    "layer.heavy": "One value in a thousand of {site} passes {value:.3g} times its "
    "scale{others:also}; for a Gaussian it is 3.3. A few draws then dwarf the rest.",
}
_OF_OUTCOMES = {
    "outcome.gaps": "{fault} The figures use the others.",
    "outcome.faulty": "{fault} The figures ignore it.",
    "outcome.confidence": "Before any data, the likeliest class of {site} gets a probability of "
    "{confidence:.3f} on average, where {classes} equal classes have {even:.3g}",
    "outcome.confidence_and_scale": "{confidence}; {output} has scale {scale:.3g}",
    "outcome.overconfident": "{confidence}. Each draw is sure of an arbitrary answer.",
    "outcome.uniform": "{confidence}. The prior all but rules out telling the classes apart.",
    "outcome.wild": "{share:.2%} of the prior's values of {site} lie over {far:g} typical "
    "deviations from its median, so a few draws predict wild values.",
    "outcome.columns": _PREDICTIONS + " spread {wide:.3g} times as wide as the data in column "
    "{widest}, but {narrow:.3g} times in column {narrowest}.",
    "outcome.ranges": "95% of the prior's values lie from {low:.3g} to {high:.3g}, and of the data "
    "from {data_low:.3g} to {data_high:.3g}.",
    "outcome.wide": _PREDICTIONS + " spread {ratio:.3g} times as wide as the data. {ranges} Most "
    "of the prior lies on functions that the data rule out.",
    "outcome.wide_noise": _PREDICTIONS + " spread {ratio:.3g} times as wide as the data. {ranges} "
    "The noise alone is {noise:.3g} times as wide as the data.",
    "outcome.far_reach": _PREDICTIONS + " range {reach:.3g} times as far as the data. {ranges}",
    "outcome.narrow": _PREDICTIONS + " have only {ratio:.2g} of the data's spread. {ranges} A fit "
    "would be held back from the data.",
    "outcome.off_centre": _PREDICTIONS + " have the median {median:.3g}, and the data "
    "{data_median:.3g}. {ranges}",
    "outcome.statistic": "The {statistic} in {site} is {data:.3g}, where 95% of the data sets that "
    "the prior simulates have from {low:.3g} to {high:.3g}. The prior all but rules out data like "
    "yours.",
}
_OF_INPUTS = {
    "inputs.unscaled": "The inputs are unscaled: beside {columns}, {site} hardly sees the others, "
    "whose median sd is {typical:.3g}.",
    "inputs.are_a_cause": "The raw, unscaled inputs are a cause: {cause}.",
    "inputs.large": "{site} is {ratio:.3g} times as wide as on standardised ones, through "
    "{columns}",
    "inputs.small": "{site} is {ratio:.3g} times as narrow as on standardised ones, through "
    "{columns}",
    "inputs.offset": "they lie far from 0, and so look alike, through {columns}",
    "inputs.values": "their values (mean {mean:.3g}, sd {sd:.3g})",
    "inputs.column": "column {columns:few}",
    "inputs.columns": "columns {columns:few}",
    "inputs.named": "{name} (mean {mean:.3g}, sd {sd:.3g})",
}
_OF_EVIDENCE = {
    "favoured.level": _FAVOUR + " another level, with {moves:few}.",
    "favoured.move": "{site} moved by {by:.3g}",
    "favoured.moves": "{site} moved by {least:.3g} to {most:.3g}",
    "favoured.noise": "The data of {outcome} favour a prior for {site} stretched by {by:.3g}.",
    "favoured.size": _FAVOUR + " {ratio:.3g} times the spread that the prior gives the network's "
    "output.",
    "favoured.faster": _FAVOUR + " functions that change faster from one input to the next.",
    "favoured.slower": _FAVOUR + " functions that change more slowly from one input to the next.",
    "favoured.length_scale": "{change} Their length scale is {new:.3g} standard deviations, the "
    "prior's {old:.3g}.",
}
_OF_FITS = {
    "fit.chains_disagree": "The chains, or the halves of one, disagree on {site}: R-hat is "
    "{rhat:.2f}, above {limit}, and no swap of hidden units explains it. The figures of the "
    "posterior may be wrong. Warm up and sample for longer, in several chains.",
    "fit.few_effective": "For {site}, {draws:,} draws are worth {ess:.0f} independent ones, under "
    "{limit}. " + _ROUGH + " Sample at least {times:.0f} times as long.",
    "fit.cannot_tell": "The {draws:,} draws are too few, or too alike, to tell whether the chains "
    "mixed. " + _ROUGH + " Sample for longer.",
    "fit.diverged": "{share:.1%} of the transitions diverged, so the draws may miss a part of the "
    "posterior. Raise target_accept_prob, and use GaussianReparam on a heavy prior.",
    "fit.pull": "to {median:.3g}, where 99% of the prior lies from {low:.3g} to {high:.3g}",
    "fit.held_back": _PULLED_LAYER + "holds the fit back: widen it, " + _REFIT,
    "fit.far_too_wide": _PULLED_LAYER + "is far too wide: narrow it, " + _REFIT,
    "fit.scalar_held_back": "The data pull {site} {pull}. Its prior holds it back, so the data "
    "alone would take it further still. Move or widen that prior, and fit again.",
    "fit.output_untouched": _UNMOVED + " The predictions are still the prior's: check that y "
    "reached the likelihood, and that the noise is not far too wide.",
    "fit.layer_untouched": _UNMOVED + " The prior alone sets their size, so choose it with care. "
    "That is usual in a wide layer, and does not mean that the fit makes no use of it.",
}
_BY_HAND = {
    "remedy.wake": 'Centre the inputs and the biases. With "leaky_relu" no unit dies.',
    "remedy.shallower": "Centre the inputs, or use fewer layers or skips.",
    "remedy.lighter_layers": "If you do not mean that, take lighter weights or wider layers, and "
    "set both side by side with bp.compare.",
    "remedy.lighter_output": "If you do not mean that, lighten the prior of the noise or the last "
    "weights, and set both side by side with bp.compare.",
    "remedy.standardise_columns": "No one width suits both: standardise each column of {site}.",
    "remedy.standardise_y": "{site} is not standardised: it has mean {mean:.3g} and sd {sd:.3g}. "
    "Standardise it.",
    "remedy.standardise_x": "Standardise the columns first, by (x - x.mean(0)) / x.std(0) or "
    "--standardize.",
    "remedy.narrow_the_noise": "No prior can change that: narrow it, or give it a prior.",
    "remedy.learn_the_noise": "A fixed noise that is too small looks the same, so first give the "
    "noise a prior.",
    "remedy.centre_a_bias": "Give the output a bias whose prior is centred on the data.",
}
# Each begins in lower case or with a call, since "For the rest," may stand before it.
_BY_TUNING = {
    "tuning.alone": "{clause:capital}",
    "tuning.for_the_rest": "For the rest, {clause}",
    "tuning.convention": "this goes by a convention, and some data do well with such a prior: pass "
    "y to find out. bp.tune(model, x) gives each layer scale 1.",
    "tuning.remains": "it remains after tuning, so change the priors behind it yourself, as with "
    "bp.rescaled.",
    "tuning.unproved": "bp.tune(model, x, y, targets={{}}) gives each layer scale 1. There is no "
    "evidence to tune by, so see on held-out rows whether that predicts better.",
    "tuning.gains": "bp.tune(model, x, y) rescales the priors to mend it, which raises the "
    "evidence by {gain:.3g} a row.",
}
WORDING = _OF_LAYERS | _OF_OUTCOMES | _OF_INPUTS | _OF_EVIDENCE | _OF_FITS | _BY_HAND | _BY_TUNING
