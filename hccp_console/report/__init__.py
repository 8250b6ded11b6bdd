"""The backtest as one HTML page, which fetches nothing and whose size the input can't inflate much."""

import base64
import gzip
from functools import partial
from hashlib import sha256

import jinja2

from hccp_console import words
from hccp_console.assets import STATIC, plotly_script
from hccp_console.report import figures, stories, verdict
from hccp_engine.evaluation.backtest import Backtest
from hccp_engine.times import zone

__all__ = ["render"]


def render(backtest: Backtest, timezone: str | None = None) -> str:
    """Times are shown in `timezone`, a name or an offset as `--timezone` takes them; by default in UTC."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("hccp_console"), autoescape=True)
    words.teach(environment)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    shown_zone = zone(timezone or "UTC")
    environment.filters["when"] = partial(words.time_tag, zone=shown_zone)
    told, summary = stories.Stories(backtest), backtest.summary()
    script = "\n".join((STATIC / name).read_text("utf-8") for name in ("times.js", "trends.js", "report.js"))
    library = plotly_script().read_bytes() if told.faults else b""
    return environment.get_template("report.html").render(
        run=backtest,
        summary=summary,
        told=told,
        verdict=verdict.judge(backtest, summary, told.named_rightly),
        about={**backtest.table.descriptions, **backtest.model.descriptions},
        errors=figures.cumulative_errors(backtest),
        sizes=figures.set_sizes(backtest),
        confusion=figures.confusion(backtest),
        zone=str(shown_zone).removeprefix("UTC") or "UTC",
        style="\n".join((STATIC / name).read_text("utf-8") for name in ("style.css", "report.css")),
        script=script,
        library=base64.b64encode(gzip.compress(library, 6, mtime=0)).decode(),
        digests=[base64.b64encode(sha256(code).digest()).decode() for code in (script.encode(), library)],
    )
