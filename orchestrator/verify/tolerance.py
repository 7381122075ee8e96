"""A suite's `tolerance`, as the comparison needs it."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from orchestrator.model.case import Call

_ELEMENT_KEYS = frozenset({"auto", "rtol", "atol", "ulp", "outliers", "call"})


class Tolerance(NamedTuple):
    auto: float | None = None  # the factor on the derived bound
    arithmetic: Mapping[str, str] = {}  # what the kernel declares under `auto`
    exact: bool = False
    bitwise: bool = False
    close: tuple[float, float] | None = None  # rtol and atol
    ulp: float | None = None
    outliers: float = 0
    figures: Mapping[str, float] = {}  # lower limits on whole-tensor figures, such as cosine
    call: Call | None = None

    @property
    def has_limits(self) -> bool:
        """Whether it asks for anything beside the user's own check."""
        return self._replace(call=None) != Tolerance()


def parse_tolerance(written: str | Mapping[str, Any]) -> Tolerance | None:
    """None stands for `none`."""
    if isinstance(written, str):
        return _named(written)
    auto = written.get("auto")
    return Tolerance(
        auto=1 if isinstance(auto, Mapping) else auto,
        arithmetic=auto if isinstance(auto, Mapping) else {},
        close=(written.get("rtol", 0), written.get("atol", 0)) if written.keys() & {"rtol", "atol"} else None,
        ulp=written.get("ulp"),
        outliers=written.get("outliers", 0),
        figures={name: limit for name, limit in written.items() if name not in _ELEMENT_KEYS},
        call=written.get("call"),
    )


@functools.cache
def _named(name: str) -> Tolerance | None:
    return {"auto": Tolerance(auto=1), "exact": Tolerance(exact=True), "bitwise": Tolerance(bitwise=True)}.get(name)
