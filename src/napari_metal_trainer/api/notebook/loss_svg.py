"""A run's losses as a small SVG, in the notebook's own text colour."""

from collections.abc import Iterator

from napari_metal_trainer.results.report.curves import Chart, Curves

TRAINING_COLOUR, HELD_OUT_COLOUR, FALLBACK_COLOUR = "#3b8fd6", "#e08214", "#d6455d"
MARGIN = 30


def loss_svg(curves: Curves) -> str:
    """Empty until there is a step to draw."""
    if not curves.training:
        return ""
    chart = Chart(curves)
    width, height = chart.right + MARGIN, chart.bottom + 2 * MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'style="max-width:100%" role="img" aria-label="The loss over the training steps" '
        'font-family="sans-serif" font-size="13">'
        f"{''.join([*_axes(chart), *_curves(chart), *_legend(chart, curves)])}</svg>"
    )


def _axes(chart: Chart) -> Iterator[str]:
    corner = f"M{chart.left} {chart.top}V{chart.bottom}H{chart.right}"
    yield f'<path d="{corner}" fill="none" stroke="currentColor"/>'
    yield from (_text(x, chart.bottom + 18, text, "middle") for x, text in chart.x_ticks)
    yield from (_text(chart.left - 6, y + 4, text, "end") for y, text in chart.y_ticks)


def _curves(chart: Chart) -> Iterator[str]:
    for points, colour in ((chart.training, TRAINING_COLOUR), (chart.held_out, HELD_OUT_COLOUR)):
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
    for x in chart.fallbacks:
        line = f"M{x} {chart.top}V{chart.bottom}"
        yield f'<path d="{line}" stroke="{FALLBACK_COLOUR}" stroke-dasharray="4"/>'


def _legend(chart: Chart, curves: Curves) -> Iterator[str]:
    y = chart.bottom + 42
    yield _text(chart.left, y, "Training loss", colour=TRAINING_COLOUR)
    yield _text(chart.left + 110, y, "Held-out loss", colour=HELD_OUT_COLOUR)
    if curves.fallbacks:
        yield _text(chart.left + 220, y, "Fallback", colour=FALLBACK_COLOUR)
    yield _text(chart.right, y, f"step {curves.training[-1][0]:,}", "end")


def _text(
    x: float, y: float, text: str, anchor: str = "start", colour: str = "currentColor"
) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{text}</text>'
