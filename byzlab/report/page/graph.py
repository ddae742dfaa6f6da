"""What the page shows of a gossip run's graph."""

from typing import Any

from byzlab.report.graph import drawing_of
from byzlab.report.page.packing import short
from byzlab.report.reading import Run


def graph_data(run: Run) -> dict[str, Any]:
    drawing, summary = drawing_of(run), run.summary
    return {
        "title": drawing.metric.title,
        "places": drawing.places.round(3).tolist(),
        "edges": drawing.edges,
        "scores": [(node, short(score, 4)) for node, score in drawing.scores.items()],
        "range": drawing.colour_range,
        "attackers": drawing.attackers,
        "trueF": summary["true_f"],
        "declaredF": summary["declared_f"],
        "names": summary.get("node_names"),
        "note": drawing.note,
    }
