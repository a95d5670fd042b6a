"""Draws speed-ups as an SVG chart: a line for each family, with a dot for each case."""

import math
from html import escape

from benchmark.results import Row, Summary

WIDTH, LEFT, RIGHT, TOP, LINE = 820, 190, 750, 56, 22
INK, FAINT, WIN, LOSS = "#1f2328", "#d8dee4", "#0969da", "#cf222e"


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def line(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def draw(groups: dict[str, dict[str, list[Row]]]) -> str:
    """`groups` has, under each heading, the rows of each family."""
    powers = [math.log2(row["speedup"]) for families in groups.values() for rows in families.values() for row in rows]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([1, *powers]))
    bottom = TOP + LINE * sum(1 + len(families) for families in groups.values())

    def place(speedup: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(speedup) - low) / (high - low)

    shapes = [text(12, 16, "Speed-up over the fastest peer. A dot is a case, and a bar its family's geometric mean.")]
    for tick in (2.0**power for power in range(low, high + 1)):
        shapes.append(line(place(tick), TOP - 4, bottom, INK if tick == 1 else FAINT))
        shapes.append(text(place(tick), TOP - 14, f"{tick:g}x", "middle"))
    y = TOP + LINE // 2
    for heading, families in groups.items():
        shapes.append(text(12, y, heading, weight="bold"))
        y += LINE
        for family, rows in families.items():
            for row in rows:
                colour = WIN if row["speedup"] >= 1 else LOSS
                shapes.append(f'<circle cx="{place(row["speedup"]):.1f}" cy="{y}" r="4" fill="{colour}" opacity=".5"/>')
            mean = Summary(rows).speedup
            shapes += [text(24, y, family), line(place(mean), y - 8, y + 8, INK, 3)]
            shapes.append(text(WIDTH - 12, y, f"{mean:.2f}x", "end"))
            y += LINE
    size = f'width="{WIDTH}" height="{bottom + 12}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{INK}">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
