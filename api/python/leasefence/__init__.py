"""Leases and fencing tokens for coding agents.

Holder and AsyncHolder call the leasefence command, which makes every decision.
check and check_async are for a service that is written to, and need no binary.
"""

from ._async import AsyncHolder
from ._calls import Answer, Lease
from ._check import check, check_async
from ._errors import Fenced, Held, Invalid, Lapsed, LeasefenceError, NotInstalled, Unavailable
from ._sync import Holder

__all__ = [
    "Answer",
    "AsyncHolder",
    "Fenced",
    "Held",
    "Holder",
    "Invalid",
    "Lapsed",
    "Lease",
    "LeasefenceError",
    "NotInstalled",
    "Unavailable",
    "check",
    "check_async",
]
