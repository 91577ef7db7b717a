"""A step's accuracy against cost, as SVG. Points carry numbers, and the names are in a key below."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from xml.etree.ElementTree import Element, SubElement, tostring

from orchestrator.choosing.views import Figure, StepComparison, StepOption, StepTable
from orchestrator.choosing.wording import amount, dollars, with_interval
from orchestrator.errors import ConflictError, NotFoundError, choices
from orchestrator.numerals import round_step

_WIDTH = 760
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 730, 76, 356
_INSET = 32
_KEY_TOP, _ROW = 440, 22
_LONGEST_LABEL = 44
_STYLE = """
text{font:12px system-ui,"DejaVu Sans",sans-serif;fill:#1f2328}
.title{font-size:16px;font-weight:600}.quiet{fill:#59636e}.page{fill:#fff}.grid{stroke:#e1e5ea}
.required{stroke:#b3410a;stroke-width:1.5;stroke-dasharray:6 4}text.required{fill:#b3410a;stroke:none}
.frontier{stroke:#0a5fc2;stroke-width:1.5;fill:none}.interval{stroke:#59636e;fill:none}
.passes{fill:#0a5fc2;stroke:#0a5fc2;stroke-width:1.5}.fails{fill:#fff;stroke:#59636e;stroke-width:1.5}
.chosen{fill:none;stroke:#1f2328;stroke-width:1.5}
@media (prefers-color-scheme:dark){
text{fill:#e6edf3}.quiet{fill:#9da7b3}.page{fill:#0d1117}.grid{stroke:#2a313c}
.required{stroke:#ffa657}text.required{fill:#ffa657}.frontier{stroke:#6cb6ff}.interval{stroke:#9da7b3}
.passes{fill:#6cb6ff;stroke:#6cb6ff}.fails{fill:#0d1117;stroke:#9da7b3}.chosen{stroke:#e6edf3}
}"""


@dataclass(frozen=True)
class _Point:
    number: int
    option: StepOption
    cost: float
    accuracy: Figure


class _Axes:
    """Cost is on a logarithmic scale when it spans a factor of ten, and otherwise starts at nothing."""

    def __init__(self, points: Sequence[_Point], required: float) -> None:
        costs = [point.cost for point in points] or [0.0]
        self.logarithmic = 0 < min(costs) * 10 <= max(costs)
        if self.logarithmic:
            powers = range(math.floor(math.log10(min(costs))), math.ceil(math.log10(max(costs))) + 1)
            factors = (1, 2, 5) if len(powers) <= 4 else (1,)
            ticks = [factor * 10.0**power for power in powers for factor in factors]
            first = max((tick for tick in ticks if tick <= min(costs)), default=ticks[0])
            last = min((tick for tick in ticks if tick >= max(costs)), default=ticks[-1])
            self.costs = [tick for tick in ticks if first <= tick <= last]
        else:
            step = round_step((max(costs) or 0.01) / 5)
            self.costs = [step * n for n in range(max(1, math.ceil(max(costs) / step)) + 1)]
        lowest = min([required, *(point.accuracy.low for point in points)])
        step = round_step(max(1.01 - lowest, 0.05) / 6)
        self.rates = [1 - step * n for n in range(math.ceil(min(1, 1.01 - lowest) / step) + 1)]

    def x(self, cost: float) -> float:
        scale = math.log if self.logarithmic else float
        first, last = scale(self.costs[0]), scale(self.costs[-1])
        return _LEFT + _INSET + (_RIGHT - _LEFT - 2 * _INSET) * (scale(cost) - first) / (last - first)

    def y(self, rate: float) -> float:
        return _TOP + (_BOTTOM - _TOP) * (1 - rate) / (1 - self.rates[-1])


def chart(comparison: StepComparison, step: str) -> str:
    steps = {candidate.step for candidate in comparison.plan.candidates}
    if step not in steps:
        raise NotFoundError(f"the comparison varies no step {step!r}; {choices(step, steps)}")
    if (findings := comparison.findings) is None:
        raise ConflictError(f"comparison {comparison.id} has measured no candidate. {comparison.summary}")
    [table] = (table for table in findings.steps if table.step == step)
    best = findings.recommended.models[step] if findings.recommended else None
    chosen = next((option for option in table.options if option.settings == best), None)
    return draw(table, comparison.plan.requirements.min_accuracy, chosen)


def draw(table: StepTable, required: float, chosen: StepOption | None) -> str:
    points = [
        _Point(number, option, float(cost), option.pipeline.figures["accuracy"])
        for number, option in enumerate(table.options, start=1)
        if option.pipeline and (cost := option.pipeline.cost_per_trial_usd) is not None
    ]
    axes = _Axes(points, required)
    height = _KEY_TOP + _ROW * len(table.options)
    title = f"{_clipped(table.step)}: accuracy against cost"
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img", viewBox=f"0 0 {_WIDTH} {height}")
    svg.attrib |= {"width": str(_WIDTH), "height": str(height)}
    SubElement(svg, "title").text = title
    SubElement(svg, "style").text = _STYLE
    _add(svg, "rect", "page", width=_WIDTH, height=height)
    _write(svg, title, 20, 30, "title")
    how = "Whole pipeline, 95% intervals. Filled: meets the requirements. Ringed: picked. Line: the frontier."
    _write(svg, how, 20, 50, "quiet")
    _draw_axes(svg, axes, required)
    _draw_points(svg, axes, points, chosen)
    for number, option in enumerate(table.options, start=1):
        _draw_key(svg, number, option, chosen)
    return tostring(svg, encoding="unicode")


def _draw_axes(svg: Element, axes: _Axes, required: float) -> None:
    for rate in axes.rates:
        _add(svg, "line", "grid", x1=_LEFT, x2=_RIGHT, y1=axes.y(rate), y2=axes.y(rate))
        _write(svg, amount("accuracy", round(rate, 6) + 0.0), _LEFT - 8, axes.y(rate) + 4, "quiet", "end")
    for cost in axes.costs:
        _add(svg, "line", "grid", x1=axes.x(cost), x2=axes.x(cost), y1=_TOP, y2=_BOTTOM + 4)
        _write(svg, dollars(Decimal(f"{cost:.3g}")), axes.x(cost), _BOTTOM + 20, "quiet", "middle")
    name = "Cost per trial" + ", on a logarithmic scale" * axes.logarithmic
    _write(svg, name, (_LEFT + _RIGHT) / 2, _BOTTOM + 42, "quiet", "middle")
    _add(svg, "line", "required", x1=_LEFT, x2=_RIGHT, y1=axes.y(required), y2=axes.y(required))
    _add(svg, "line", "required", x1=_RIGHT - 140, x2=_RIGHT - 110, y1=_BOTTOM + 38, y2=_BOTTOM + 38)
    _write(svg, f"required: {amount('accuracy', required)}", _RIGHT - 102, _BOTTOM + 42, "required")


def _draw_points(svg: Element, axes: _Axes, points: Sequence[_Point], chosen: StepOption | None) -> None:
    ordered = sorted(points, key=lambda point: point.cost)
    places = [(axes.x(point.cost), axes.y(point.accuracy.value)) for point in ordered]
    line = (
        f"{x:.1f},{y:.1f}" for (x, y), each in zip(places, ordered, strict=True) if each.option.on_frontier
    )
    _add(svg, "polyline", "frontier").set("points", " ".join(line))
    for point, (x, _) in zip(ordered, places, strict=True):
        top, bottom = axes.y(point.accuracy.high or 1), axes.y(point.accuracy.low)
        bar = f"M{x - 4:.1f} {top:.1f}h8m-4 0V{bottom:.1f}m-4 0h8"
        _add(svg, "path", "interval").set("d", bar)
    taken = list(places)
    for point, (x, y) in zip(ordered, places, strict=True):
        _draw_mark(svg, point.option, x, y, chosen)
        beside = x + 16
        while any(abs(beside - left) < 15 and abs(y - top) < 20 for left, top in taken):
            beside += 4
        taken.append((beside, y))
        _write(svg, str(point.number), beside, y + 15, anchor="middle")


def _draw_mark(svg: Element, option: StepOption, x: float, y: float, chosen: StepOption | None) -> None:
    style = "passes" if option.pipeline and option.pipeline.passes else "fails"
    SubElement(_add(svg, "circle", style, cx=x, cy=y, r=4.5), "title").text = option.label
    if option is chosen:
        _add(svg, "circle", "chosen", cx=x, cy=y, r=8.5)


def _draw_key(svg: Element, number: int, option: StepOption, chosen: StepOption | None) -> None:
    y = _KEY_TOP + _ROW * (number - 1) - 8
    _write(svg, str(number), 58, y, anchor="end")
    _write(svg, _clipped(option.label) + " (baseline)" * option.is_baseline, 68, y)
    if option.pipeline is None:
        _write(svg, "left out", _RIGHT, y, "quiet", "end")
        return
    _draw_mark(svg, option, 28, y - 4, chosen)
    cost = option.pipeline.cost_per_trial_usd
    _write(svg, with_interval("accuracy", option.pipeline.figures["accuracy"]), _RIGHT - 100, y, anchor="end")
    _write(svg, "cost unknown" if cost is None else dollars(cost), _RIGHT, y, anchor="end")


def _add(svg: Element, tag: str, style: str, **measures: float) -> Element:
    return SubElement(svg, tag, {"class": style} | {name: f"{value:.1f}" for name, value in measures.items()})


def _write(svg: Element, text: str, x: float, y: float, style: str = "", anchor: str = "start") -> None:
    element = _add(svg, "text", style, x=x, y=y)
    element.set("text-anchor", anchor)
    element.text = text


def _clipped(text: str) -> str:
    """Without its middle, since names tend to differ at their ends."""
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"
