"""Models whose prior was made from y, so that it can be made again from fewer rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Model = Callable[..., Any]
_callers: ContextVar[list["FromData"] | None] = ContextVar("models_from_data", default=None)


class FromData:
    """A model, with the one that it was made from and the function that made it.

    Args:
        make: Takes the original, its arguments and `model_kwargs`, and returns a new `model`.
            None if the model has seen no y.
    """

    def __init__(self, model: Model, original: Model, make: Callable[..., Model] | None) -> None:
        self.__wrapped__, self.original, self.make = model, original, make
        self.__name__ = getattr(model, "__name__", None) or repr(model)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.make and (met := _callers.get()) is not None:
            met.append(self)
        return self.__wrapped__(*args, **kwargs)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def steps_from_data(model: Model) -> list[FromData]:
    """The steps that `made_again` repeats, the last first."""
    if not (isinstance(model, FromData) and model.make):
        return []
    return [model, *steps_from_data(model.original)]


def made_again(model: Model, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Model:
    """The model as these data would have made it."""
    if not (isinstance(model, FromData) and model.make):
        return model
    return model.make(made_again(model.original, args, kwargs), *args, model_kwargs=kwargs)


@contextmanager
def models_from_data() -> Iterator[list[FromData]]:
    """A list of those that run in this context, however deep inside another model."""
    token = _callers.set(met := list[FromData]())
    try:
        yield met
    finally:
        _callers.reset(token)
