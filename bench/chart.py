"""Draws the side-by-side figures as an SVG bar chart."""

from bench.figures import BOUND
from bench.instruments import OURS

_COLORS = {OURS: "#0969da", "peer": "#bf8700"}
_NAMES = {"peer": "kopf", BOUND: "bare reader"}


def draw(panels):
    """`panels` maps a title to each contender's value."""
    parts, y = [], 8
    for title, values in panels.items():
        y += 24
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{title}</text>')
        for who, value in values.items():
            y += 20
            width, color = round(440 * value / max(values.values())), _COLORS.get(who, "#8c959f")
            parts += [
                f'<text x="104" y="{y}" text-anchor="end">{_NAMES.get(who, who)}</text>',
                f'<rect x="112" y="{y - 12}" width="{width}" height="15" fill="{color}"/>',
                f'<text x="{118 + width}" y="{y}">{value:.3g}</text>',
            ]
        y += 8
    frame = f'width="620" height="{y + 8}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {frame} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {frame} fill="white"/>', *parts, "</svg>\n"])
