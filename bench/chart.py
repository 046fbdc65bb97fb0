"""The chart of the race."""


def draw(results: dict[str, dict[str, float]]) -> str:
    """Each site has a bar for each crawler, at its best setting. The colours suit a light or a dark page."""
    top, y, shapes = max(rate for rates in results.values() for rate in rates.values()), 0, []
    for site, rates in results.items():
        y += 30
        shapes.append(f'<text y="{y - 8}" font-weight="bold">{site}: pages a second on one core</text>')
        best = {name.split(",")[0]: rate for name, rate in sorted(rates.items(), key=lambda entry: entry[1])}
        for name, rate in sorted(best.items(), key=lambda entry: -entry[1]):
            width, colour = round(440 * rate / top), "#3b7be0" if name == "holdfast" else "#98a1b0"
            shapes.append(
                f'<text y="{y + 15}">{name}</text><rect x="70" y="{y}" width="{width}" height="20" fill="{colour}"/>'
                f'<text x="{78 + width}" y="{y + 15}">{rate:,.0f}</text>'
            )
            y += 26
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="580" height="{y}" font-family="sans-serif" font-size="14" fill="#76808f">'
    return "\n".join([head, *shapes, "</svg>\n"])
