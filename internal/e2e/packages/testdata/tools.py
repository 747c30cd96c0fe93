# What a team has before it joins.
from pathlib import Path

task = "Add a currency to invoices."


def read_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


def write_file(path: str, content: str) -> str:
    """Write a file."""
    Path(path).write_text(content)
    return "written"
