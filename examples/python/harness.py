"""A tool loop that carries Leasefence leases over REST, with the standard library alone.

Each line on stdin is a model's tool call, such as {"tool": "acquire", "resource": "db/migrations"},
and each line on stdout is a result or a question. Put your model and your user in place of main().
"""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Json = dict[str, Any]


class Refused(Exception):
    """HELD, INVALID, UNAVAILABLE or another failure. Its text is for the model."""

    def __init__(self, problem: Json) -> None:
        self.code: str = problem["code"]
        super().__init__(problem.get("message") or f"{self.code}: {problem['detail']}")


class Fenced(Refused):
    """Someone else changed the world. Never retry: the model must read the state."""


def refusal(body: str, otherwise: str) -> Refused:
    try:
        problem = json.loads(body.strip().splitlines()[-1])
        return Fenced(problem) if problem["code"] == "FENCED" else Refused(problem)
    except (ValueError, LookupError, TypeError):
        return Refused({"code": otherwise, "detail": body[:500]})


class Harness:
    def __init__(self, holder: str, ask: Callable[[str], bool]) -> None:
        self.holder, self.ask = holder, ask
        self.url = os.environ.get("LEASEFENCE_URL") or "http://127.0.0.1:7433"
        self.namespace = os.environ.get("LEASEFENCE_NAMESPACE") or "default"
        # Commands must act as the same holder, in the same namespace, as the requests.
        self.env = os.environ | {"LEASEFENCE_HOLDER": holder, "LEASEFENCE_NAMESPACE": self.namespace}
        self.grants: dict[str, Json] = {}
        self.unread: dict[str, Fenced] = {}

    def post(self, route: str, **body: object) -> Json:
        url = f"{self.url.rstrip('/')}/v1/{route}?namespace={urllib.parse.quote(self.namespace)}"
        request = urllib.request.Request(url, json.dumps(body).encode())
        if key := os.environ.get("LEASEFENCE_API_KEY"):
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        try:
            with urllib.request.urlopen(request, timeout=30) as response:
                return dict(json.load(response))
        except urllib.error.HTTPError as error:
            raise refusal(error.read().decode(errors="replace"), "UNAVAILABLE") from None
        except (OSError, ValueError) as error:
            raise Refused({"code": "UNAVAILABLE", "detail": str(error)}) from error

    def post_about(self, resource: str, route: str, /, **body: object) -> Json:
        """Post about one lease, and remember its loss until the model reads the state."""
        try:
            return self.post(route, **body)
        except Fenced as fenced:
            self.grants.pop(resource, None)
            self.unread[resource] = fenced
            raise

    def command(self, name: str, *args: str, stdin: str = "") -> Json:
        """Run a leasefence command. A guarded write heartbeats by itself."""
        argv = ["leasefence", *name.split(), "--json", "--", *args]
        done = subprocess.run(argv, input=stdin, env=self.env, capture_output=True, encoding="utf-8")
        if done.returncode != 0:
            raise refusal(done.stderr, "FAILED")
        return dict(json.loads(done.stdout))

    def heartbeat(self) -> None:
        """Called from work alone, never from a timer, so that a stalled model's leases lapse."""
        for resource, grant in list(self.grants.items()):
            self.post_about(resource, "renew", lease_id=grant["lease_id"])

    def acquire(self, resource: str, **options: object) -> Json:
        """Acquire and seal. The result's "text" is the fresh state, which the model must see."""
        grant = self.grants.get(resource) or self.post_about(
            resource, "acquire", resource=resource, holder=self.holder, **options
        )
        self.grants[resource] = grant
        try:
            return self.command("seal", stdin=json.dumps(grant))
        except Refused:
            with suppress(Refused):
                self.release(resource)
            raise

    def release(self, resource: str, note: str = "") -> Json:
        if grant := self.grants.pop(resource, None):
            return self.post_about(resource, "release", lease_id=grant["lease_id"], note=note)
        return {}

    def approve(self, question: str) -> None:
        """Hold nothing while a person decides. Fenced means that someone came between."""
        parked = dict(self.grants)
        for resource in parked:
            self.release(resource, "parked for an approval")
        approved = self.ask(question)
        failures: list[Refused] = []
        for resource, old in parked.items():
            try:
                self.acquire(
                    resource, ttl_ms=old["ttl_ms"], purpose=old["purpose"], if_last_token=old["token"]
                )
            except Refused as failure:
                failures.append(failure)
        if failures:
            raise next((f for f in failures if isinstance(f, Fenced)), failures[0])
        if not approved:
            raise Refused({"code": "DENIED", "detail": "the user said no"})

    def shell(self, argv: list[str]) -> Json:
        """Heartbeat while the process lives, and end it if a lease is or may be lost."""
        ttl = min((grant["ttl_ms"] / 1000 for grant in self.grants.values()), default=60)
        pipes: Json = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            argv, env=self.env, errors="replace", start_new_session=True, **pipes
        ) as process:
            try:
                confirmed = time.monotonic()
                while True:
                    with suppress(subprocess.TimeoutExpired):
                        output = process.communicate(timeout=ttl / 3)[0]
                        return {"exit_code": process.returncode, "output": output}
                    try:
                        sent = time.monotonic()
                        if process.poll() is not None:
                            self.end(process)  # A child that outlives it must not keep the leases.
                        self.heartbeat()
                        confirmed = sent
                    except Refused as failure:
                        if isinstance(failure, Fenced) or time.monotonic() - confirmed >= ttl:
                            raise
            except BaseException:
                self.end(process)
                raise

    @staticmethod
    def end(process: subprocess.Popen[str]) -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def call(self, call: Json) -> Json:
        """Run one tool call of the model's, with a heartbeat on each side."""
        if call["tool"] == "lease_status":
            return self.command("status")
        if call["tool"] == "read_state":
            with suppress(Refused):
                self.heartbeat()
            state = self.command("state", call["resource"])
            self.unread.pop(call["resource"], None)
            return state
        self.heartbeat()
        for resource, fenced in self.unread.items():
            raise Fenced({"code": "FENCED", "message": f"{fenced} Still unread: {resource!r}."})
        result = self.dispatch(call)
        try:
            self.heartbeat()
        except Fenced:
            raise
        except Refused:
            pass  # The work is done, so an outage is for the next call to report.
        return result

    def dispatch(self, call: Json) -> Json:
        match call:
            case {"tool": "acquire", "resource": str(resource)}:
                return self.acquire(resource, **{k: call[k] for k in ("purpose", "ttl_ms") if k in call})
            case {"tool": "release", "resource": str(resource)}:
                return self.release(resource, call.get("note", ""))
            case {"tool": "shell", "argv": [_, *_] as argv}:
                return self.shell(list(argv))
            case {"tool": "apply_migration"}:
                return self.command("migrate apply")
            case {"tool": "push_branch", "branch": str(branch)}:
                self.approve(f"Push {branch}?")
                return self.command("push", branch)
        raise Refused({"code": "INVALID", "detail": "no such tool, or an argument is missing"})


def main() -> None:
    def ask(question: str) -> bool:
        print(json.dumps({"question": question}), flush=True)
        return sys.stdin.readline().strip() == "yes"

    harness = Harness(os.environ.get("LEASEFENCE_HOLDER") or f"python-{os.getpid()}", ask)
    for line in sys.stdin:
        try:
            reply: Json = {"result": harness.call(json.loads(line))}
        except Refused as failure:
            reply = {"error": failure.code, "fenced": isinstance(failure, Fenced), "text": str(failure)}
        except (ValueError, LookupError, TypeError, OSError) as error:
            reply = {"error": "INVALID", "fenced": False, "text": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)
    for resource in list(harness.grants):
        with suppress(Refused):
            harness.release(resource)


if __name__ == "__main__":
    main()
