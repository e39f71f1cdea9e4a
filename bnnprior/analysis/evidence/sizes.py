"""How many rows and draws the evidence gets. Work is counted, so a seed gives one answer."""

from collections.abc import Callable

import numpy as np

from bnnprior.analysis.evidence.network import Network
from bnnprior.analysis.evidence.process import MOST_FEATURES
from bnnprior.analysis.evidence.roles import Roles
from bnnprior.analysis.evidence.terms import NoEvidence
from bnnprior.analysis.survey.subject import Subject

MOST_ROWS, _ENOUGH_ROWS, _FEWEST_ROWS = 500, 128, 24
_MOST_COLUMNS = 200
_MOST_JOINT, _MOST_CUBED = 600, 1.6e8  # rows times columns, and rows cubed times columns
_WORK_OF_MULTIPLY_ADD = 0.01
_FEATURES, _FEWEST_DRAWS = 2048, 4


def most_rows(subject: Subject, roles: Roles, by_column: bool) -> int:
    """What the linear algebra allows, with the columns apart or all in one matrix."""
    columns = _columns(subject, roles)
    if columns > _MOST_COLUMNS:
        raise NoEvidence(f"the likelihood reads over {_MOST_COLUMNS} values for each row")
    most = int((_MOST_CUBED / columns) ** (1 / 3)) if by_column else _MOST_JOINT // columns
    if most < min(_FEWEST_ROWS, subject.rows):
        raise NoEvidence(f"the likelihood reads {columns} dependent values for each row")
    return min(subject.rows, MOST_ROWS, most)


def affordable(
    subject: Subject, roles: Roles, by_column: bool, at: Callable[[int], Network]
) -> tuple[Network, int]:
    """The network at as many rows as the work allows, and its number of draws."""
    most, columns = most_rows(subject, roles, by_column), _columns(subject, roles)
    network, budget = at(most), subject.call.budget
    if not network.is_random:
        return network, 1
    apart = columns if by_column else 1
    # Only the features that hidden weights make are new in each draw.
    after_hidden = {at.weight_site for at in subject.layers.values() if at.inputs.is_random}
    new = sum(site.node.size for site in network.linear if site.name in after_hidden) / columns
    new = float(np.clip(new, 1, MOST_FEATURES / (columns / apart)))

    def work(network: Network) -> float:
        rows, size = len(network.rows.chosen), network.linear_size / apart
        products = min(size, MOST_FEATURES) * (rows * size + (rows * columns / apart) ** 2)
        return network.cost.work + _WORK_OF_MULTIPLY_ADD * products

    def needed(rows: int) -> int:
        """The fewest draws. With fewer features than rows, most functions would be ruled out."""
        return max(int(2 * rows / new), _FEWEST_DRAWS)

    if (share := budget.evidence_pass / (needed(most) * work(network))) < 1 and most > _ENOUGH_ROWS:
        network = at(max(int(most * share**0.5), _ENOUGH_ROWS))
    fewest = needed(len(network.rows.chosen))
    if fewest * work(network) > budget.evidence_pass_at_most:
        raise NoEvidence("the network is too large to run on enough rows")
    return network, max(int(min(budget.evidence_pass / work(network), _FEATURES / new)), fewest)


def _columns(subject: Subject, roles: Roles) -> int:
    return sum(node.size for node in roles.predictors) // subject.rows
