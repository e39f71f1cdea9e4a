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
WORDING = _OF_STRUCTURE | _OF_ADAPTING
