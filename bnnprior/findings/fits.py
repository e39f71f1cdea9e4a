"""The words for learned priors, for fits that are run here, and for the choice among them."""

_OF_STRUCTURE = {
    "structure.hierarchical": "it is hierarchical already",
    "structure.correlated": "its weights are correlated",
    "structure.transformed": "its weights are a nonlinear function of the site",
    "structure.out_of_reach": "it is improper, or sampled in a scan, where no handler reaches",
    "structure.mixture": "its prior is discrete or a mixture",
    "structure.limited": "its prior keeps the weights within limits",
}
_OF_ADAPTING = {
    "adaptive.left": "The prior of {site} was left as it is, since {structure}.",
    "adaptive.nothing": "No layer's prior was changed. {reasons}",
    "adaptive.by_evidence": "The scales start where the evidence is highest, so this prior has "
    "seen y.",
    "adaptive.as_written": "There is no evidence, since {cause}. So the scales start as they were "
    "written, with more room to move.",
    "adaptive.by_convention": "Without y, the scales start where each layer has scale 1.",
}
_OF_RUNS = {
    "title.fitted": "Fitted by {how}: {model}",
    "title.rough": "The chains mixed on the predictions, but not on all sites: {model}",
    "title.not_mixed": "No answer, since the chains did not mix: {model}",
    "fit.few_kept": "To save memory, the container has {draws:,} draws of the latent sites and "
    "none of the units. It also has the guide's parameters.",
    "fit.trees_not_kept": "The trained parameters {sites:quoted} are in report.guide alone, since "
    "netCDF cannot hold them. Pickle that guide's parameters to keep them.",
    "fit.by_nuts": "NUTS ran {chains} chains of {warmup:,} warm-up steps and {steps:,} more, and "
    "kept {kept:,} draws of each.",
    "fit.fixed_length": "Without draws=, chains go on until they mix.",
    "fit.spent": "That spent the budget; a larger one lets them go on.",
    "fit.by_a_guide": "A mean-field guide was fitted in {steps:,} steps, since {why}. It is "
    "Gaussian in the normals behind the weights, so each weight keeps the tail of its prior, and a "
    "noise gets a log-normal one: the guide's family sets the tails, and the data do not. On a "
    "narrow network it tends to be too sure, and on a wide one to fall back to the prior.",
    "guide.asked": "it was asked for",
    "guide.many_values": "the model has {size:,} latent values, and NUTS is used up to {limit:,}",
    "guide.long_pass": "a pass over the data takes {times:.2g} times as long as NUTS is allowed",
    "guide.parameters": "{site!r} is a parameter, which NUTS would leave untrained",
    "guide.random_density": "the model's density is random, as with dropout or a subsample",
    "fit.no_forecasts": "The predictions were not set against the data: {cause}.",
    "fit.no_learned": "The latent β are left out: {cause}.",
    "fit.flattered": "The fit has seen the rows of {site} that it is judged on, and loo is not "
    "reliable here, so those figures flatter it. Judge it on held-out rows.",
}
_SHOWN = "on {rows}, {shown}."
_OF_CALIBRATION = {
    "rows.held_out": "{count:,} held-out rows",
    "rows.loo": "{count:,} rows, each left out",
    "rows.training": "{count:,} rows that it has seen",
    "shown.coverage": "its 50% intervals cover {half:.0%}, and its 90% intervals {most:.0%}",
    "shown.side": "{below:.0%} of the data are below their predicted median",
    "shown.accuracy": "it claims to be right {claimed:.0%} of the time, and is {right:.0%}",
    "calibration.wide": "The fit's intervals for {site} are too wide: " + _SHOWN,
    "calibration.narrow": "The fit's intervals for {site} are too narrow: " + _SHOWN,
    "calibration.uneven": "The fit's intervals for {site} are too wide for most rows, though not "
    "for the worst: " + _SHOWN,
    "calibration.shifted": "The fit's predictions of {site} lie to one side: " + _SHOWN,
    "calibration.overconfident": "The fit is too sure of {site}: " + _SHOWN,
    "calibration.underconfident": "The fit is not sure enough of {site}: " + _SHOWN,
    "recalibrate.learn_the_noise": "Its noise is one value: give that a prior, and fit again.",
    "recalibrate.wide": "Let the prior of the noise reach smaller values, or run bp.tune, which "
    "also rescales that; then fit again.",
    "recalibrate.narrow": "Let the prior of the noise reach larger values, or run bp.tune. If the "
    "rows differ from the training rows, as later ones may, fit on some like them.",
    "recalibrate.uneven": "A few errors are far larger than the rest: take a Student-t likelihood, "
    "or let the network predict the noise.",
    "recalibrate.by_row": "Some rows are far noisier than the rest: let the network predict the "
    "noise or the dispersion.",
    "recalibrate.shifted": "Check that the output has a bias that can reach the data, and that the "
    "rows are like the training rows. Skewed errors need a skewed likelihood, or a logarithm of y.",
    "recalibrate.narrow_counts": "The counts vary more than this likelihood allows: take a "
    "negative binomial, or for shares a beta-binomial.",
    "recalibrate.wide_counts": "The counts vary less than this likelihood assumes: take one with a "
    "noise of its own, such as a Gaussian.",
    "recalibrate.overconfident": "Narrow the prior, as bp.tune does where the data support it, and "
    "check that the rows are like the training rows.",
    "recalibrate.underconfident": "Widen the prior, as bp.tune does where the data support it, and "
    "compare the two on held-out rows.",
    "recalibrate.underfit": "The guide may be the cause, since on a wide network it stays close "
    'to the prior: try narrower layers, or inference="nuts".',
    "recalibrate.guide": "A guide is also often too sure; NUTS is not.",
}
_OF_CHOICES = {
    "score.failed": "It failed: {cause}.",
    "score.no_prior": "Its prior's tables are left out: {cause}.",
    "score.mixes_rows": "Its rows depend on each other, as under a lag or a batch norm, so on "
    'a part of them it is another model. For a time series, take splits="in order".',
    "score.by_a_guide": "It was fitted by a guide.",
    "score.tuned_file": "Its file was tuned on a table. If these rows were in that, its score is "
    "too high: compare the original, with --tuned.",
    "choice.winner": "Take {name!r}: it predicts better than the next, {other!r}, by {gap:.3f} ± "
    "{error:.3f} in the log density of an observation.",
    "choice.tie": "{names:quoted} tie: the widest gap between them, {gap:.3f} ± {error:.3f} in the "
    "log density of an observation, is too small or too unsure to choose by. {take}",
    "choice.simplest": "So take the simplest, {name!r}.",
    "choice.any": "So take the simplest; of those that are equally simple, {name!r} is the first.",
    "choice.mixed": "So take {name!r}, the simplest of those whose chains mixed.",
    "choice.as_they_ran": "{said} The chains of {names:quoted} did not mix, and longer ones may "
    "score otherwise.",
    "choice.unlike": "There is no choice. {cause}",
    "choice.only": "Take {name!r}, the only candidate that could be fitted.",
    "choice.not_mixed": "There is no choice yet: {name!r} leads, but its chains did not mix. Raise "
    "the budget, or leave out draws, so that they go on for longer.",
    "choice.no_scores": "There is no choice, since the fits have no reliable score on the same "
    "rows. bp.compare(models, x, y, fit=True) holds some out.",
    "choice.all_failed": "There is no choice, since every candidate failed.",
}
WORDING = _OF_CHOICES | _OF_STRUCTURE | _OF_ADAPTING | _OF_RUNS | _OF_CALIBRATION
