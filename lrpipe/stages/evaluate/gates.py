"""Bounds on metrics."""

from collections.abc import Mapping
from dataclasses import dataclass

from lrpipe.config.settings import Gate
from lrpipe.wording import figure


@dataclass(frozen=True)
class GateResult:
    metric: str
    value: float | None
    bounds: str
    passed: bool

    @property
    def failure(self) -> str:
        value = "undefined" if self.value is None else figure(self.value, 6)
        return f"gate {self.metric} failed: it is {value}, and must be {self.bounds}."


def apply_gates(gates: Mapping[str, Gate], metrics: Mapping[str, float | None]) -> list[GateResult]:
    return [_applied(name, gate, metrics.get(name)) for name, gate in gates.items()]


def _applied(metric: str, gate: Gate, value: float | None) -> GateResult:
    bounds = " and ".join(
        f"{words} {bound:g}" for words, bound in (("at least", gate.min), ("at most", gate.max)) if bound is not None
    )
    passed = value is not None and (gate.min is None or value >= gate.min) and (gate.max is None or value <= gate.max)
    return GateResult(metric, value, bounds, passed)
