"""What a check reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """One check of the assumptions. One that is not `decisive` leaves the verdict alone."""

    name: str
    passed: bool
    decisive: bool
    value: float
    finding: str

    @property
    def outcome(self) -> str:
        if self.passed:
            return "passed"
        return "failed" if self.decisive else "noted"
