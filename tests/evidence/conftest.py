import pytest

from bnnprior.analysis.evidence.result import evidence_of
from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.trace import trace_model


@pytest.fixture(scope="session")
def subject():
    def of(model, *args):
        call = ModelCall.of(model, args, None)
        return Subject(call, trace_model(call))

    return of


@pytest.fixture(scope="session")
def evidence(subject):
    """Without the rest of a check."""
    return lambda model, *args: evidence_of(subject(model, *args), 0)
