import pytest

from bnnprior.analysis.evidence.result import evidence_of
from bnnprior.analysis.survey.subject import Subject
from bnnprior.draws.source import Source
from bnnprior.graph.inputs import ModelCall


@pytest.fixture(scope="session")
def subject():
    def of(model, *args):
        call = ModelCall.of(model, args, None)
        return Subject(call, Source())

    return of


@pytest.fixture(scope="session")
def evidence(subject):
    """Without the rest of a check."""
    return lambda model, *args: evidence_of(subject(model, *args), 0)
