"""The backtest as one HTML page: no script, nothing fetched, and a size that the input can't inflate."""

from datetime import UTC, datetime, timedelta

import jinja2

from hccp_engine.evaluation.backtest import Backtest
from hccp_engine.evaluation.report import figures, timelines

__all__ = ["render"]


def render(backtest: Backtest) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent="{:.1%}".format, number="{:,}".format, moment=_moment)
    incidents = timelines.incidents(backtest)
    return environment.get_template("page.html").render(
        run=backtest,
        summary=backtest.summary(),
        words={**backtest.table.descriptions, **backtest.model.descriptions},
        errors=figures.cumulative_errors(backtest),
        sizes=figures.set_sizes(backtest),
        confusion=figures.confusion(backtest),
        sources=len(set(backtest.table.sources)),
        timelines=timelines.timelines(backtest, incidents),
        incidents=incidents,
        most_incidents=timelines.MAX_INCIDENTS,
        bins=timelines.BINS,
    )


def _moment(milliseconds: int) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=int(milliseconds))
    return moment.strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00")
