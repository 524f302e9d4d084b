"""A measured figure beside its limit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    limit: float | None  # None for one that is only stated
    unit: str
    detail: str = ""

    @property
    def met(self) -> bool:
        return self.limit is None or self.value <= self.limit

    @property
    def row(self) -> tuple[str, ...]:
        value = f"{self.value:.3g}{self.unit}"
        if self.limit is None:
            return self.name, value, "", "", self.detail
        limit = f"{self.limit:g}{self.unit}"
        return self.name, value, limit, "met" if self.met else "MISSED", self.detail
