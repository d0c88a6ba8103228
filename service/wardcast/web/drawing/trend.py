"""The small trend in a row of the ward list."""

from markupsafe import Markup

from wardcast.record.wording import level
from wardcast.services.forecasts.summaries import Summary
from wardcast.web.drawing.markup import area, line, tag
from wardcast.web.drawing.patient import SHORTEST_PAST
from wardcast.web.drawing.plot import BAND, BLUE, INK, RED
from wardcast.web.drawing.svg import scale

WIDTH_PX, HEIGHT_PX, NOW_PX, EDGE_PX = 160, 40, 116, 4


def trend(summary: Summary) -> Markup:
    """The past and the forecast each have their own time scale, so that the present lines up down the list."""
    if not summary.results:
        return Markup()
    results, ahead = [(time.timestamp(), value) for time, value in summary.results], summary.forecast
    expected = [point.median for point in ahead]
    limits = [limit for limit in (summary.limits.low, summary.limits.high) if limit is not None]
    levels = [*(value for _, value in results), *limits, *expected, *(e for p in ahead for e in (p.lower, p.upper))]
    y = scale((min(levels) * 0.999, max(levels) * 1.001 + 1e-9), HEIGHT_PX - EDGE_PX, EDGE_PX)
    now = max(results[-1][0], ahead[0].time.timestamp() if ahead else 0)
    past = scale((min(results[0][0], now - SHORTEST_PAST), now), EDGE_PX, NOW_PX)
    points = [(past(time), y(value)) for time, value in results]
    parts, told = [], f"Results {', '.join(level(value) for _, value in results)}"
    if ahead:
        xs = list(map(scale((0, max(1, len(ahead) - 1)), NOW_PX, WIDTH_PX), range(len(ahead))))
        lower, upper = ([(x, y(getattr(p, end))) for x, p in zip(xs, ahead, strict=True)] for end in ("lower", "upper"))
        parts += [area([*lower, *reversed(upper)], BAND), line(zip(xs, map(y, expected), strict=True), BLUE, 1.8)]
        told += f"; then {expected[-1]:.1f} {'is forecast' if ahead[-1].if_untreated is None else 'if untreated'}"
    parts += [line([(0, y(limit)), (WIDTH_PX, y(limit))], RED, 0.6, (2, 3)) for limit in limits]
    parts += [line(points, INK, 1.2), *(tag("circle", cx=x, cy=level, r=1.9, fill=INK) for x, level in points)]
    size = {"viewBox": f"0 0 {WIDTH_PX} {HEIGHT_PX}", "width": WIDTH_PX, "height": HEIGHT_PX}
    return tag("svg", *parts, **size, role="img", aria_label=told)
