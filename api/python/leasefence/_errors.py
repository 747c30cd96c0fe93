"""The refusals of the command and the service, as exceptions."""

import json
from typing import Any


class LeasefenceError(Exception):
    """A refusal or a failure. Its text is written for a model, and `problem` has every field."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.problem = problem
        self.code: str = problem["code"]

    def __str__(self) -> str:
        return self.problem.get("message") or f"{self.code}: {self.problem.get('detail')}"


class Fenced(LeasefenceError):
    """The lease was lost, or the resource changed. Never retry: read the state."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.reason: str | None = problem.get("reason")
        self.resource: str | None = problem.get("resource")
        self.current_holder: str | None = problem.get("current_holder")
        self.changes: list[dict[str, Any]] = problem.get("changes", [])


class Held(LeasefenceError):
    """Another holder has the resource."""


class Lapsed(LeasefenceError):
    """The checked lease is past its deadline. Nobody else came, so its holder can renew it."""


class Unavailable(LeasefenceError):
    """The service is down or overloaded, which says nothing about who holds what."""


class Invalid(LeasefenceError):
    """The input or a setting is wrong."""


class NotInstalled(LeasefenceError):
    """The leasefence command is missing, or does not start."""


_BY_CODE: dict[str, type[LeasefenceError]] = {
    "FENCED": Fenced,
    "HELD": Held,
    "LAPSED": Lapsed,
    "UNAVAILABLE": Unavailable,
    "OVERLOADED": Unavailable,
    "INVALID": Invalid,
}


def parse_problem(text: str | bytes) -> LeasefenceError | None:
    """Return the exception for a problem in JSON, or None if the text is something else."""
    try:
        problem = json.loads(text)
    except ValueError:
        return None
    if isinstance(problem, dict) and isinstance(problem.get("code"), str) and "retryable" in problem:
        return _BY_CODE.get(problem["code"], LeasefenceError)(problem)
    return None
