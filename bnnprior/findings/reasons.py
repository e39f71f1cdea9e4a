"""The words of causes, which are clauses: why there is no figure, or only a bound."""

_OF_DRAWS = {
    "draws.factor": "the factor {factor!r} is a part of its prior, and no draw follows that",
    "draws.other_density": "the draws of {site!r} may not follow its density",
}
_OF_BOUNDS = {
    "bound.one_side": "this side may be the lighter one",
    "bound.dependent_factors": "the factors of a product depend on each other",
    "bound.zero_factor": "a factor is not proved to be nonzero",
    "bound.cancelling": "the terms of a sum may cancel",
    "bound.maximum": "a maximum may cut off the left tail",
    "bound.minimum": "a minimum may cut off the right tail",
    "bound.function": "an elementwise function may cut off the heavy side",
    "bound.quotient": "the parts of a quotient depend on each other",
    "bound.condition": "a condition may avoid the heavy case",
    "bound.reordering": "'{op}' may leave the extremes to other elements",
    "bound.random_position": "'{op}' picks at a random position",
    "bound.random_writes": "'{op}' writes at random positions",
    "bound.differences": "'log_softmax' takes differences",
    "bound.prior": "the tail of {site} is only a bound ({reason})",
    "bound.no_weights": "neither factor is proved to be two-sided in every direction, so terms may "
    "cancel",
    "bound.zero_input": "a layer's input is not proved to be nonzero",
    "bound.lighter_direction": "the weights are not proved to be this heavy in every direction",
    "bound.user_rule": "the rule for '{name}' gives a bound",
    "bound.zero_elements": "some elements are identically 0; an index picks one",
    "bound.other_elements": "the elements differ; an index picks one",
}
# Why the prior's tail need not bound the posterior's.
_OF_LIKELIHOODS = {
    "heavier.unused_prior": "the prior of {site!r} is masked or flat, so the fit did not use it",
    "heavier.learned_power": "the density of {site!r} is raised to a learned power",
    "heavier.own_term": "the site {site!r} adds a term of its own to the density",
    "heavier.latent_value": "the value observed at {site!r} is latent, and its density may have no "
    "upper limit",
    "heavier.unlimited": "the {law} term {site!r} is not known to have an upper limit",
    "heavier.learned_noise": "the noise of {site!r} is learned and may near 0, and {data}",
    "heavier.no_likelihood": "the model shows no likelihood here, so pass fit_args or --likelihood",
    "untypical.latent": "its observed value is latent",
    "untypical.unseen": "its data cannot be looked at here",
    "untypical.tempered": "its density is tempered or scaled",
    "untypical.equal": "all its values are equal",
    "untypical.zeros": "some of its values are exactly 0, which a unit that is off fits exactly",
    "untypical.ties": "some of its values are tied, and a flat stretch of the network fits ties "
    "exactly",
}
# Why the model may not be the one that was fitted.
_OF_FITS = {
    "other_model.extra_site": "the fit has the site {site!r}, which this model lacks and which may "
    "be a learned noise",
    "other_model.own_key": "the fit sampled {site!r}, which the model fixes with a key of its own",
    "other_model.mismatch": "this model does not give what the fit stored",
}
WORDING = _OF_DRAWS | _OF_BOUNDS | _OF_LIKELIHOODS | _OF_FITS
