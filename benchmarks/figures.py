"""A measured figure beside its limit, as a table row and as a bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape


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


def draw(figures: Sequence[Figure]) -> str:
    """An SVG chart with each bar drawn as a share of its own limit."""
    bars = [figure for figure in figures if figure.limit]
    left, height = 180, 26 * len(bars) + 34
    scale = 380 / max(1, *(figure.value / figure.limit for figure in bars))
    shapes = [
        f'<path d="M{left + scale:.0f} 22V{height}" stroke="#888" stroke-dasharray="3"/>',
        f'<text x="{left + scale:.0f}" y="16" text-anchor="middle">limit</text>',
    ]
    for index, figure in enumerate(bars):
        y, width = 28 + 26 * index, max(1, scale * figure.value / figure.limit)
        name, value, limit, *_ = map(escape, figure.row)
        colour = "#2a7ab0" if figure.met else "#c8553d"
        shapes += [
            f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.0f}" height="18" fill="{colour}"/>',
            f'<text x="{left + 390}" y="{y + 14}">{value} of {limit}</text>',
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" '
        'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
