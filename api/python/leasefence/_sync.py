"""One agent, for code that blocks."""

import functools
import inspect
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from . import _calls
from ._binary import not_installed
from ._calls import Answer, Lease
from ._errors import Fenced, LeasefenceError

P = ParamSpec("P")
R = TypeVar("R")


class Holder(_calls.HolderBase):
    """One agent. As a context manager, it releases all its leases at the end."""

    def __enter__(self) -> "Holder":
        return self

    def __exit__(self, *_: object) -> None:
        self._report("session_end")

    def command(self, *args: str, input: str | bytes = b"") -> dict[str, Any]:
        """Run any leasefence command as this holder, such as "push", and return its JSON."""
        return _calls.parse_result(self._spawn(args, input))

    def run(self, argv: Sequence[str]) -> subprocess.CompletedProcess[str]:
        """Run a program, renewing this holder's leases while it lives. It is ended if one is lost."""
        return _calls.parse_job(argv, self._spawn(["run", "--", *argv], b""))

    def read_state(self, resource: str) -> str:
        """Read who had a resource and what is in it now. Call this after FENCED."""
        return str(self.command("state", "--", resource)["text"])

    @contextmanager
    def lease(
        self,
        *resources: str,
        ttl: float | None = None,
        wait: float = 0,
        purpose: str = "",
        shared: bool = False,
        any_of: bool = False,
    ) -> Iterator[Lease]:
        """Hold the resources for a block, whose end raises Fenced if they were lost unnoticed.

        Times are in seconds. No timer renews the lease, since a stalled agent must lose it.
        """
        acquire = _calls.acquire_args(resources, ttl, wait, purpose, shared, any_of)
        lease, release = _calls.parse_lease(self.command(*acquire))
        try:
            yield lease
        finally:
            lost = self._release(release)
        if lost:
            raise lost

    def event(self, event: str, **fields: object) -> Answer:
        """Send one event to `leasefence hook generic`, such as "before_approval" or "turn_end"."""
        return _calls.parse_answer(self.command("hook", "generic", input=self._event_json(event, fields)))

    def before_model(self) -> str:
        """Call this before each request to the model, and put the text in its system prompt."""
        self._rule = self._rule or self.command("prompt")["text"]
        return self._instructions(self._report("before_model"))

    def tool(
        self,
        function: Callable[P, R],
        *,
        reads: str | None = None,
        writes: str | None = None,
        command: str | None = None,
    ) -> Callable[P, R | str]:
        """Wrap an agent's tool. The keywords name the parameters that have its paths or shell command.

        A refusal becomes the tool's result, since frameworks answer an exception with "try again".
        """
        if inspect.iscoroutinefunction(function):
            raise TypeError("an async tool needs AsyncHolder")
        describe = _calls.call_describer(function, reads=reads, writes=writes, command=command)

        @functools.wraps(function)
        def wrapped(*args: P.args, **kwargs: P.kwargs) -> R | str:
            call = describe(*args, **kwargs)
            try:
                before = self.event("before_tool", **call)
            except LeasefenceError as error:
                return str(error)
            if before.deny:
                return _calls.paragraphs(before.deny, before.context)
            result: R | str
            try:
                result, failed = function(*args, **kwargs), False
            except LeasefenceError as error:
                result, failed = str(error), True
            except BaseException:
                self._unshown += [before.context, self._report("after_tool", **call, failed=True).context]
                raise
            after = self._report("after_tool", **call, failed=failed)
            return self._with_context(result, before.context, after.context)

        return wrapped

    def _report(self, event: str, **fields: object) -> Answer:
        """Send an event that permits nothing, so that its failure need not stop the agent."""
        try:
            return self.event(event, **fields)
        except LeasefenceError as error:
            _calls.log.warning("%s: %s", event, error)
            return Answer()

    def _release(self, args: list[str]) -> Fenced | None:
        try:
            if args:
                self.command(*args)
        except LeasefenceError as error:
            return _calls.loss_at_release(error)
        return None

    def _spawn(self, args: Sequence[str], input: str | bytes) -> subprocess.CompletedProcess[bytes]:
        argv, pipe = [self._binary, "--json", *args], subprocess.PIPE
        try:
            child = subprocess.Popen(argv, cwd=self._cwd, env=self._env, stdin=pipe, stdout=pipe, stderr=pipe)
        except OSError as error:
            raise not_installed(f"{self._binary} does not start ({error})") from error
        with child:
            try:
                stdout, stderr = child.communicate(input.encode() if isinstance(input, str) else input)
            except BaseException:
                # Unlike a kill, this lets `run` end its job.
                child.terminate()
                raise
        return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr)
