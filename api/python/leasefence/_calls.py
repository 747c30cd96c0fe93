"""What the sync and async holders share: the command's arguments and results."""

import inspect
import json
import logging
import os
import uuid
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from subprocess import CompletedProcess
from typing import Any, TypeVar

from ._binary import find_binary
from ._errors import Fenced, Invalid, LeasefenceError, parse_problem

R = TypeVar("R")

log = logging.getLogger("leasefence")


@dataclass(frozen=True)
class Lease:
    """A lease as it was granted. Only the service knows whether it is still held."""

    resources: tuple[str, ...]
    token: int
    secret: str = field(repr=False)
    text: str = field(repr=False)
    """The state of its resources, to show to the model."""

    @property
    def headers(self) -> dict[str, str]:
        """The headers for a request to a fenced service."""
        return {"Leasefence-Token": str(self.token), "Leasefence-Secret": self.secret}


@dataclass(frozen=True)
class Answer:
    """The answer of `leasefence hook generic`."""

    deny: str = ""
    """If set, skip the tool and give the model this text as its result."""
    context: str = ""
    """If set, show it to the model."""


class HolderBase:
    def __init__(
        self,
        name: str | None = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        binary: str | None = None,
    ) -> None:
        """`name` defaults to LEASEFENCE_HOLDER, or else a new one. `env` adds to the environment."""
        self._env = {**os.environ, **(env or {})}
        self.name = name or self._env.get("LEASEFENCE_HOLDER") or f"python:{uuid.uuid4().hex[:12]}"
        self._env["LEASEFENCE_HOLDER"] = self.name
        self._cwd = os.path.abspath(cwd or os.curdir)
        self._binary = find_binary(binary, self._env.get("PATH"))
        self._rule = ""
        self._unshown: deque[str] = deque()

    def _event_json(self, event: str, fields: Mapping[str, object]) -> str:
        return json.dumps({"event": event, "session": self.name, **fields}, default=os.fspath)

    def _with_context(self, result: R | str, *context: str) -> R | str:
        """Add context to a tool's text. Beside any other result, it waits for before_model."""
        if isinstance(result, str):
            return paragraphs(result, *context) if any(context) else result
        self._unshown.extend(context)
        return result

    def _instructions(self, answer: Answer) -> str:
        unshown = [self._unshown.popleft() for _ in range(len(self._unshown))]
        return paragraphs(self._rule, *unshown, answer.context)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def acquire_args(
    resources: Sequence[str], ttl: float | None, wait: float, purpose: str, shared: bool, any_of: bool
) -> list[str]:
    args = ["acquire", f"--wait={round(wait * 1000)}ms", f"--purpose={purpose}"]
    if ttl is not None:
        args.append(f"--ttl={round(ttl * 1000)}ms")
    return [*args, *["--shared"] * shared, *["--any"] * any_of, "--", *resources]


def parse_lease(acquired: dict[str, Any]) -> tuple[Lease, list[str]]:
    """Return the lease, and the arguments that release it unless an outer block also has it."""
    lease = Lease(tuple(acquired["resources"]), acquired["token"], acquired["secret"], acquired["text"])
    inner = acquired.get("reused") or acquired.get("widened")
    return lease, [] if inner else ["release", "--", *lease.resources]


def loss_at_release(error: LeasefenceError) -> Fenced | None:
    """Return what a failed release should raise. The block itself may have ended or lost the lease."""
    if isinstance(error, Fenced):
        return None if error.reason == "unread" else error
    if not isinstance(error, Invalid):
        log.warning("the lease was not released, and will lapse: %s", error)
    return None


def parse_answer(answer: dict[str, Any]) -> Answer:
    if answer.get("warning"):
        log.warning("%s", answer["warning"])
    return Answer(answer.get("deny", ""), answer.get("context", ""))


def parse_result(done: CompletedProcess[bytes]) -> dict[str, Any]:
    if done.returncode != 0:
        detail = done.stderr.decode(errors="replace").strip() or f"leasefence ended with {done.returncode}"
        raise _printed_problem(done) or LeasefenceError({"code": "FAILED", "detail": detail})
    result: dict[str, Any] = json.loads(done.stdout)
    return result


def parse_job(argv: Sequence[str], done: CompletedProcess[bytes]) -> CompletedProcess[str]:
    """A job's exit code is its own, so only a printed problem tells of a refusal."""
    if problem := _printed_problem(done):
        raise problem
    stdout, stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    return CompletedProcess(argv, done.returncode, stdout, stderr)


def _printed_problem(done: CompletedProcess[bytes]) -> LeasefenceError | None:
    # It is the last thing printed, perhaps right behind a job's unfinished line.
    return parse_problem(done.stderr[max(0, done.stderr.rfind(b'{"status":')) :])


def call_describer(
    function: Callable[..., object], **parameters: str | None
) -> Callable[..., dict[str, object]]:
    """Return what turns a tool's arguments into the fields of its events."""
    signature = inspect.signature(function)
    for name in filter(None, parameters.values()):
        if name not in signature.parameters:
            raise TypeError(f"the tool has no parameter {name!r}, only {list(signature.parameters)}")

    def describe(*args: object, **kwargs: object) -> dict[str, object]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        fields: dict[str, object] = {"call": uuid.uuid4().hex}
        for key, name in parameters.items():
            if name and (value := bound.arguments[name]) is not None:
                one_path = key != "command" and isinstance(value, str | os.PathLike)
                fields[key] = [value] if one_path else value
        return fields

    return describe
