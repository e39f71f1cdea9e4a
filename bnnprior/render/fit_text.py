"""What the data did to the predictions, the layers and the tails, in words."""

import math
from collections.abc import Callable

import pandas as pd

from bnnprior.analysis import learned
from bnnprior.analysis.mixing import VISIBLE_PROBABILITY
from bnnprior.analysis.results import FitSurvey, PosteriorReport
from bnnprior.analysis.survey.movement import FARTHER
from bnnprior.analysis.survey.survey import Survey
from bnnprior.render import survey_text
from bnnprior.render.layout import Section, interval, number, printable
from bnnprior.render.survey_text import OF_CLASSES, OF_LAYERS, OF_NUMBERS, Formats
from bnnprior.render.tails_text import verdicts, warnings

_OF_MOVEMENT: Formats = {name: (name, number) for name in ("scale", "sd", "kurtosis")}
_OF_MIXING: Formats = {
    "rhat": ("R-hat", lambda rhat: "-" if pd.isna(rhat) else f"{rhat:.2f}"),
    "ess": ("effective draws", lambda ess: "-" if pd.isna(ess) else f"{ess:,.0f}"),
}
OF_CALIBRATION: Formats = {
    "covers_50": ("50% covers", survey_text.share),
    "covers_90": ("90% covers", survey_text.share),
    "rmse": ("RMSE", number),
    "accuracy": ("accuracy", survey_text.share),
    "claimed_accuracy": ("claimed", survey_text.share),
}
_KEY_TO_CALIBRATION = {
    "50% covers": "covers: the share of the rows within their own central interval, which should "
    "be 50% and 90%. RMSE: the root mean square error of the predicted mean.",
    "accuracy": "accuracy: the share of the rows whose likeliest class is right. claimed: the mean "
    "probability of that class, which should be the same.",
}
_SAID = {
    "heavier": "heavier",
    "lighter": "lighter",
    learned.NOT_INFORMED: "next to nothing",
    learned.BY_A_GUIDE: "unknown: it takes NUTS",
    learned.NOT_MIXED: "unknown: not mixed",
}
_KEY_TO_LEARNED = [
    "β: the median, and the central 90%. A Gaussian has 2; with a small β, a few weights are large "
    "and the rest near 0.",
    "the data say: how they moved β from its prior. Where that is next to nothing, the figure "
    "after them is still the prior's.",
    "units' β: of that layer's units, by the theory, with every β at its median before → after. "
    "Far enough out, the lower limit of a latent β sets the tail, whatever the data.",
]
_KEY = [
    "Each cell is prior → posterior. A dash means that it does not apply, as flat does not to a "
    "site with no activation, nor kurtosis to one that does not vary.",
    "sd and kurtosis: across draws at one input, and then the median over the inputs; a hidden "
    "layer's units are pooled. A Gaussian's kurtosis is 3. Both rest on equally many draws, "
    "and with a few hundred of those, a change of some tenths can be chance.",
    "moved: the change in a unit's mean and sd, in the prior's sd. It is near 0 if the data left "
    "the unit alone, and about 1 or more if they fixed its value.",
]
_AWAY = (
    f"away: each input, moved outwards from the inputs' mean to {FARTHER} times the distance of "
    "the farthest."
)
_MIXING = (
    "R-hat and effective draws: the worst, among figures that no swap of hidden units changes."
)


def sections(after: PosteriorReport, before: Survey) -> list[Section]:
    return [*judged(after.fit), section(after.fit, before, after.is_guide)]


def judged(fit: FitSurvey) -> list[Section]:
    """How well the fit predicts, and what it learned of each β."""
    doubt = "" if fit.predictions_mixed else "; no answer, since the chains did not mix"
    found = []
    if fit.forecasts:
        cells = survey_text.cells(fit.calibration, OF_CALIBRATION)
        cells["judged on"] = [str(each.on_rows) for each in fit.forecasts.values()]
        key = {"How to read it": key_to_calibration(cells)}
        found.append(Section(f"How well it predicts{doubt}", [cells], key))
    if len(fit.learned):
        found.append(_learned_section(fit.learned, doubt))
    return found


def key_to_calibration(cells: pd.DataFrame) -> list[str]:
    return [text for heading, text in _KEY_TO_CALIBRATION.items() if heading in cells]


def _learned_section(table: pd.DataFrame, doubt: str) -> Section:
    def with_interval(prefix: str) -> list[str]:
        rows = table[[prefix + name for name in ("median", "low", "high")]].to_numpy()
        return ["-" if math.isnan(m) else f"{m:.2f} ({a:.2f} to {b:.2f})" for m, a, b in rows]

    pairs = zip(table["prior_units_beta"].map(number), table["units_beta"].map(number), strict=True)
    cells = {
        "weights": table.index.map(printable),
        "β before": with_interval("prior_"),
        "β after": with_interval(""),
        "the data say": table["verdict"].map(_SAID),
        "units' β": [f"{old} → {new}" for old, new in pairs],
    }
    title = f"The tails that the data chose{doubt}"
    return Section(title, [pd.DataFrame(cells)], {"How to read it": _KEY_TO_LEARNED})


def section(fit: FitSurvey, before: Survey, is_guide: bool) -> Section:
    notes = [printable(str(note)) for note in fit.notes]
    if fit.survey is None:
        return Section("What the data did", [], {"Notes": notes})
    predictive = fit.predictive_beside(before)
    is_number = predictive["median"].notna()
    parts = [
        (predictive[is_number], OF_NUMBERS),
        (predictive[~is_number], OF_CLASSES),
        (fit.layers_beside(before), OF_LAYERS),
    ]
    tables = [_arrows(rows, formats) for rows, formats in parts if len(rows)]
    moved = fit.movement["moved"].map(lambda value: "-" if pd.isna(value) else f"{value:.2f}")
    tables.append(_arrows(fit.movement, _OF_MOVEMENT).assign(moved=moved))
    key = [*_KEY]
    if "away" in fit.movement.index:
        key.append(_AWAY)
    if fit.mixing.notna().any(axis=None):
        tables.append(survey_text.cells(fit.mixing, _OF_MIXING))
        key.append(_MIXING)
    if fit.rows < fit.survey.rows:
        notes.append(f"sd, kurtosis and moved rest on {fit.rows:,} of the inputs.")
    if unseen := fit.held_out:
        notes.append(
            f"The {len(unseen.densities):,} held-out observations have a mean log density of "
            f"{number(unseen.densities.mean())}. {unseen.doubt or ''}".strip()
        )
    if is_guide:
        notes.append("The posterior is a guide's, whose family limits its sd and kurtosis.")
    title = f"What the data did: {fit.survey.basis}"
    return Section(title, tables, {"How to read it": key, "Notes": notes})


def _arrows(table: pd.DataFrame, formats: Formats) -> pd.DataFrame:
    """As text, without the columns that say nothing."""

    def both(column: str, show: Callable[[float], str]) -> list[str]:
        pairs = zip(table[f"prior_{column}"].map(show), table[column].map(show), strict=True)
        return ["-" if old == new == "-" else f"{old} → {new}" for old, new in pairs]

    known = (c for c in formats if c in table and table[[c, f"prior_{c}"]].notna().any(axis=None))
    labels = survey_text.cells(table, {})
    return labels.assign(**{formats[c][0]: both(c, formats[c][1]) for c in known})


def tails_section(posterior: PosteriorReport, prior: pd.DataFrame) -> Section:
    table = posterior.table
    names = table.index.map(printable)
    betas = {
        "site": names,
        "prior's theory": prior["theory"].map(number),
        "theory": table["theory"].map(number),
        "status": table["status"],
        "probe": table["probe"].map(number),
        "verdict": table["verdict"],
    }
    mixing = {
        "site": names,
        "R-hat": ["-" if math.isnan(rhat) else f"{rhat:.2f}" for rhat in table["rhat"]],
        "effective draws": table["ess"].map("{:,.0f}".format),
        "effective exceedances": table["effective_exceedances"].map("{:,.0f}".format),
        "divergences": [
            "-" if math.isnan(count) else f"{count:,}" for count in table["divergences"]
        ],
    }
    pairs = [
        {
            "site": "" if group == "posterior" else printable(site),
            "draws of": group,
            **{
                c: number(row[prefix + c])
                for c in ("median", "sd", "kurtosis", "visible", "fitted")
            },
            "95% range": interval(row[prefix + "fitted_low"], row[prefix + "fitted_high"]),
        }
        for site, row in table.iterrows()
        for group, prefix in [("prior", "prior_"), ("posterior", "")]
    ]
    has_fit = bool(table[["kurtosis", "visible", "fitted"]].notna().any(axis=None))
    paragraphs = {
        "Verdicts": verdicts(posterior.sites),
        "How to read it": _posterior_key(posterior.is_guide, has_fit),
        "Warnings": _divergences(posterior.divergences) + warnings(table, posterior.estimates),
    }
    tables = [
        pd.DataFrame(betas, table.index),
        pd.DataFrame(pairs).iloc[:, : None if has_fit else 4],
        pd.DataFrame(mixing, table.index),
    ]
    # Of a guide, or of draws without the sampler's record, some columns hold nothing.
    tables[2] = tables[2].loc[:, (tables[2] != "-").any()]
    return Section(f"{posterior.title}, at one element of each site", tables, paragraphs)


def _posterior_key(is_guide: bool, has_fit: bool) -> list[str]:
    of_pairs = (
        "Each pair of rows is one unit at one input, measured from its median. The prior gets as "
        "many draws as the posterior's are worth, so both reach equally far. visible is the slope "
        f"at probability {VISIBLE_PROBABILITY:g}. The warnings give the reason for a dash."
        if has_fit
        else "Each pair of rows is one unit at one input. These draws give no fit of its tail, "
        "for the reason in the warnings; theory and probe need none."
    )
    return [
        "theory and probe describe the guide. Its family sets its tail, whatever the prior and the "
        "true posterior have."
        if is_guide
        else "theory: β after the data. They cannot make a tail heavier, so the prior's β is a "
        "bound, and exact where they cannot make it lighter. probe: the posterior's own β, from "
        "its density and not from the draws.",
        of_pairs,
    ]


def _divergences(count: float) -> list[str]:
    warning = (
        f"{count:,} transitions diverged, so the draws may miss part of the tail. Raise "
        "target_accept_prob, and use GaussianReparam on any heavy prior."
    )
    return [warning] if count > 0 else []
