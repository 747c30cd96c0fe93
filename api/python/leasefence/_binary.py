"""Finding the leasefence command."""

import importlib.metadata
import os
import shutil

from ._errors import NotInstalled


def find_binary(name: str | None, path: str | None) -> str:
    """Return the command that is named, or else the wheel's own, or else the one on the path."""
    found = shutil.which(name or _in_wheel() or "leasefence", path=path)
    if found is None:
        raise not_installed(f"{name or 'leasefence'} was not found")
    return os.path.abspath(found)


def _in_wheel() -> str | None:
    try:
        files = importlib.metadata.files("leasefence") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    paths = (str(file.locate()) for file in files if file.name == "leasefence")
    return next(filter(os.path.isfile, paths), None)


def not_installed(cause: str) -> NotInstalled:
    remedy = "Install this release's wheel for your platform, or put the binary from its archive on PATH"
    return NotInstalled({"code": "FAILED", "detail": f"{cause}. {remedy}"})
