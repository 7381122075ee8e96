"""What is known of a comparison so far. The tallies of any two blocks merge."""

from dataclasses import dataclass

from orchestrator.verify.similarity import Moments


@dataclass(slots=True)
class Tally:
    finite: int = 0  # elements that are finite on both sides
    misses: int = 0  # those of them that break an element-wise limit
    special_misses: int = 0  # NaNs and infinities that the other side lacks
    max_abs: float = 0.0
    share: float = 0.0  # the most of its allowed error that an element used, among those not correctly rounded
    equal: bool = True  # to the rounded reference
    moments: Moments | None = None
    reference_specials: int = 0  # NaNs and infinities in the rounded reference
    reference_nans: int = 0  # before it is rounded
    unchecked: int = 0  # elements that pass only because no answer is defined for them
    unchecked_finite: int = 0  # those of them whose rounded reference is finite

    def merge(self, other: "Tally") -> None:
        self.finite += other.finite
        self.misses += other.misses
        self.special_misses += other.special_misses
        self.reference_specials += other.reference_specials
        self.reference_nans += other.reference_nans
        self.unchecked += other.unchecked
        self.unchecked_finite += other.unchecked_finite
        self.max_abs = max(self.max_abs, other.max_abs)
        self.share = max(self.share, other.share)
        self.equal &= other.equal
        if other.moments:
            self.moments = self.moments.merge(other.moments) if self.moments else other.moments

    def spare(self, outliers: float) -> int:
        """How many misses a share of outliers allows."""
        return int(outliers * self.finite + 1e-9)

    def checks_nothing(self, size: int) -> bool:
        """Whether an output of that size has no finite element that passes on its own merit."""
        return bool(self.unchecked) and self.unchecked_finite + self.reference_specials == size

    def has_too_many_misses(self, outliers: float) -> bool:
        return bool(self.special_misses) or self.misses > self.spare(outliers)
