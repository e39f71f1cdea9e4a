"""Saying whether a `numpyro.factor` is a likelihood or a part of the prior."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args

from numpyro.primitives import Messenger

from bnnprior.arguments import check_choice

Role = Literal["likelihood", "prior"]
ROLE = "bnnprior_role"  # in a site's `infer`


def with_factor_roles(model: Callable[..., Any], roles: Mapping[str, Role]) -> Callable[..., Any]:
    """The same model, with each named factor taken for a `"likelihood"` or a part of the `"prior"`.

    Without this, a factor is a likelihood if it sets the network's values against data, row by row.
    Fits are not affected.
    """
    for role in roles.values():
        check_choice("role", role, get_args(Role))
    return _WithRoles(model, dict(roles))


class _WithRoles(Messenger):
    def __init__(self, model: Callable[..., Any], roles: dict[str, Role]) -> None:
        super().__init__(model)
        self.roles, self._met = roles, dict[str, None]()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self:
            result = self.fn(*args, **kwargs)
        for name in self.roles:
            check_choice("factor", name, self._met)
        return result

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample":
            return
        name = msg["name"] if msg["name"] in self.roles else msg["name"].partition("[")[0]
        self._met[name] = None
        if name in self.roles:
            msg["infer"] = {**msg["infer"], ROLE: self.roles[name]}
