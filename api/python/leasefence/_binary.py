"""Finding a leasefence command that this package can use."""

import functools
import importlib.metadata
import os
import shutil
import subprocess

from ._errors import NotInstalled


def find_binary(name: str | None, path: str | None) -> str:
    """Return the command that is named, or else the wheel's own, or else the one on the path."""
    found = shutil.which(name or _in_wheel() or "leasefence", path=path)
    if found is None:
        raise _not_installed(f"{name or 'leasefence'} was not found")
    return _recent(os.path.abspath(found))


def _in_wheel() -> str | None:
    try:
        files = importlib.metadata.files("leasefence") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    paths = (str(file.locate()) for file in files if file.name == "leasefence")
    return next(filter(os.path.isfile, paths), None)


@functools.cache
def _recent(binary: str) -> str:
    # A build from source has no version to compare, so it is asked what it can do.
    try:
        usage = subprocess.run([binary, "hook", "--help"], input=b"", capture_output=True).stdout
    except OSError as error:
        raise _not_installed(f"{binary} does not start ({error})") from error
    if b"generic" not in usage:
        raise _not_installed(f"{binary} is older than this package, and has no `hook generic`")
    return binary


def _not_installed(cause: str) -> NotInstalled:
    remedy = "Install this release's wheel for your platform, or put the binary from its archive on PATH"
    return NotInstalled({"code": "FAILED", "detail": f"{cause}. {remedy}"})
