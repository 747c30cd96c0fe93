"""One agent, for asyncio."""

import asyncio
import functools
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, ParamSpec, TypeVar

from . import _calls
from ._binary import not_installed
from ._calls import Answer, Lease
from ._errors import Fenced, LeasefenceError

P = ParamSpec("P")
R = TypeVar("R")


class AsyncHolder(_calls.HolderBase):
    """Holder with async methods. Cancelling one ends the command that it started."""

    async def __aenter__(self) -> "AsyncHolder":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._report("session_end")

    async def command(self, *args: str, input: str | bytes = b"") -> dict[str, Any]:
        """Run any leasefence command as this holder, such as "push", and return its JSON."""
        return _calls.parse_result(await self._spawn(args, input))

    async def run(self, argv: Sequence[str]) -> subprocess.CompletedProcess[str]:
        """Run a program, renewing this holder's leases while it lives. It is ended if one is lost."""
        return _calls.parse_job(argv, await self._spawn(["run", "--", *argv], b""))

    async def read_state(self, resource: str) -> str:
        """Read who had a resource and what is in it now. Call this after FENCED."""
        return str((await self.command("state", "--", resource))["text"])

    @asynccontextmanager
    async def lease(
        self,
        *resources: str,
        ttl: float | None = None,
        wait: float = 0,
        purpose: str = "",
        shared: bool = False,
        any_of: bool = False,
    ) -> AsyncIterator[Lease]:
        """As Holder.lease, for `async with`."""
        acquire = _calls.acquire_args(resources, ttl, wait, purpose, shared, any_of)
        lease, release = _calls.parse_lease(await self.command(*acquire))
        try:
            yield lease
        finally:
            lost = await self._release(release)
        if lost:
            raise lost

    async def event(self, event: str, **fields: object) -> Answer:
        """Send one event to `leasefence hook generic`, such as "before_approval" or "turn_end"."""
        return _calls.parse_answer(
            await self.command("hook", "generic", input=self._event_json(event, fields))
        )

    async def before_model(self) -> str:
        """Call this before each request to the model, and put the text in its system prompt."""
        self._rule = self._rule or (await self.command("prompt"))["text"]
        return self._instructions(await self._report("before_model"))

    def tool(
        self,
        function: Callable[P, Awaitable[R]],
        *,
        reads: str | None = None,
        writes: str | None = None,
        command: str | None = None,
    ) -> Callable[P, Coroutine[Any, Any, R | str]]:
        """As Holder.tool, for an async function."""
        describe = _calls.call_describer(function, reads=reads, writes=writes, command=command)

        @functools.wraps(function)
        async def wrapped(*args: P.args, **kwargs: P.kwargs) -> R | str:
            call = describe(*args, **kwargs)
            try:
                before = await self.event("before_tool", **call)
            except LeasefenceError as error:
                return str(error)
            if before.deny:
                return _calls.paragraphs(before.deny, before.context)
            result: R | str
            try:
                result, failed = await function(*args, **kwargs), False
            except LeasefenceError as error:
                result, failed = str(error), True
            except BaseException:
                after = await self._report("after_tool", **call, failed=True)
                self._unshown += [before.context, after.context]
                raise
            after = await self._report("after_tool", **call, failed=failed)
            return self._with_context(result, before.context, after.context)

        return wrapped

    async def _report(self, event: str, **fields: object) -> Answer:
        """Send an event that permits nothing, so that its failure need not stop the agent."""
        try:
            return await self.event(event, **fields)
        except LeasefenceError as error:
            _calls.log.warning("%s: %s", event, error)
            return Answer()

    async def _release(self, args: list[str]) -> Fenced | None:
        try:
            if args:
                await self.command(*args)
        except LeasefenceError as error:
            return _calls.loss_at_release(error)
        return None

    async def _spawn(self, args: Sequence[str], input: str | bytes) -> subprocess.CompletedProcess[bytes]:
        argv, pipe = [self._binary, "--json", *args], subprocess.PIPE
        try:
            child = await asyncio.create_subprocess_exec(
                *argv, cwd=self._cwd, env=self._env, stdin=pipe, stdout=pipe, stderr=pipe
            )
        except OSError as error:
            raise not_installed(f"{self._binary} does not start ({error})") from error
        try:
            stdout, stderr = await child.communicate(input.encode() if isinstance(input, str) else input)
        except BaseException:
            with suppress(ProcessLookupError):
                child.terminate()
            await child.communicate()
            raise
        return subprocess.CompletedProcess(argv, await child.wait(), stdout, stderr)
