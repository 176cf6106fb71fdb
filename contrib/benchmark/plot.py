"""Draws figures against size as SVG, on logarithmic axes.

It needs only Python, since the machines that have the hardware often allow no installing.
"""

import math
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .rows import size_text

WIDTH, HEIGHT = 640, 380
LEFT, RIGHT, TOP, BOTTOM = 70, 610, 50, 330
COLOURS = ("#0072b2", "#d55e00", "#009e73")  # Also distinct to the colour-blind.

Points = Sequence[tuple[int, float]]  # Bytes, and the figure.


def add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    def shown(value: object) -> str:
        return f"{value:.1f}" if isinstance(value, float) else str(value)

    named = {name.replace("_", "-"): shown(value) for name, value in attributes.items()}
    element = SubElement(parent, tag, named)
    element.text = text
    return element


def draw(title: str, unit: str, series: Mapping[str, Points]) -> str:
    """There is at least one point, and all are above zero."""
    points = [point for each in series.values() for point in each]
    bits = max(1, math.ceil(math.log2(max(size for size, _ in points))))
    lowest = math.floor(math.log10(min(figure for _, figure in points)))
    highest = math.floor(math.log10(max(figure for _, figure in points))) + 1

    def x(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * math.log2(size) / bits

    def y(figure: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (math.log10(figure) - lowest) / (highest - lowest)

    root = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {HEIGHT}")
    root.attrib |= {"font-family": "sans-serif", "font-size": "12", "width": str(WIDTH)}
    add(root, "title", title)
    add(root, "rect", width=WIDTH, height=HEIGHT, fill="white")
    add(root, "text", f"{title} ({unit})", x=LEFT, y=28, font_size=15)
    add(root, "text", "Size", x=(LEFT + RIGHT) / 2, y=HEIGHT - 10, text_anchor="middle")
    for size in (1 << bit for bit in range(0, bits + 1, 4)):
        add(root, "line", x1=x(size), x2=x(size), y1=TOP, y2=BOTTOM, stroke="#ddd")
        add(root, "text", size_text(size), x=x(size), y=BOTTOM + 18, text_anchor="middle")
    for mark in (10.0**power for power in range(lowest, highest + 1)):
        add(root, "line", x1=LEFT, x2=RIGHT, y1=y(mark), y2=y(mark), stroke="#ddd")
        label = f"{mark:,.0f}" if mark >= 1 else f"{mark:g}"
        add(root, "text", label, x=LEFT - 8, y=y(mark) + 4, text_anchor="end")
    for index, (name, each) in enumerate(series.items()):
        group = add(root, "g", fill=COLOURS[index], id=name)
        add(group, "text", name, x=LEFT + 12, y=TOP + 20 + 18 * index, font_weight="bold")
        line = " ".join(f"{x(size):.1f},{y(figure):.1f}" for size, figure in each)
        add(group, "polyline", points=line, fill="none", stroke=COLOURS[index], stroke_width=2)
        for size, figure in each:
            dot = add(group, "circle", cx=x(size), cy=y(figure), r=3)
            add(dot, "title", f"{name}, {size:,} B: {figure:.4g} {unit}")
    indent(root, " ")
    return tostring(root, encoding="unicode") + "\n"
