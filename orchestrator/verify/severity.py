"""Ranks mismatches, so that a case reports its worst and offers no tolerance that would hide another."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

OFFER = "would pass with tolerance: "


class Severity(NamedTuple):
    has_no_offer: bool  # which only a near miss gets
    share: float
    max_abs: float

    @classmethod
    def of(cls, figures: Mapping[str, Any]) -> "Severity":
        """Of a wrong output. One that breaks no measurable limit, as when a user's check fails, counts as the worst."""
        share = figures.get("share", 0)
        return cls("would_pass" not in figures, share if share > 1 else math.inf, figures.get("max_abs", math.inf))


LEAST = Severity(False, 0, 0)


def withdraw_offers(outputs: Iterable[dict[str, Any]]) -> None:
    for figures in outputs:
        figures.pop("would_pass", None)


def without_offers(message: str) -> str:
    return re.sub(f"\n{OFFER}.*", "", message)
