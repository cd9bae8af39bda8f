"""From a study to its page."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from posteriori import __version__
from posteriori.analysis.canonical import TITLES
from posteriori.analysis.measures import ATYPICAL
from posteriori.analysis.printout import measure_cells
from posteriori.analysis.wording import amount, count, fixed, p_value, percent, plain
from posteriori.model.blocks.base import counted
from posteriori.model.summary import summary
from posteriori.plot.style import MOST_IN_LEGEND, colour
from posteriori.report import verdict
from posteriori.report.figures import figures, is_crowded
from posteriori.report.problems import problems
from posteriori.report.profiles import traits
from posteriori.report.study import Study

# What fits on the page.
_MOST_CLASSES = 60  # Lines of the table of classes.
_MOST_TRAITS = 5  # Its columns.
_MOST_RANKED = 15  # Lines of the table of importance.
_MOST_CELLS = 4  # Quoted from a row.


class Record(NamedTuple):
    """A row as its file has it. `number` counts data rows from 1."""

    number: int
    cells: Mapping[str, str]


def quoted_columns(study: Study) -> list[str]:
    """The columns that the page shows of each row that it quotes."""
    return [study.task.schema.names[j] for j in study.telling[:_MOST_CELLS]]


def render(study: Study, source: str, notices: Sequence[str], records: Sequence[Record]) -> str:
    """`notices` come from reading `source`, and `records` are the rows `study.quoted_rows`."""
    task = study.task
    shown = np.sort(np.argsort(-study.totals, kind="stable")[:_MOST_CLASSES])
    pages = Environment(
        loader=PackageLoader("posteriori.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(
        percent=percent,
        plain=plain,
        amount=amount,
        fixed=fixed,
        count=count,
        counted=counted,
        colour=colour,
        chance=_chance,
        p_value=p_value,
        quoted=verdict.quoted,
        commas="{:,.0f}".format,
    )
    return pages.get_template("report.html").render(
        version=__version__,
        source=source,
        study=study,
        task=task,
        found=study.evaluation,
        headline=verdict.headline(study),
        cautions=verdict.cautions(study),
        findings=verdict.findings(study),
        best=study.evaluation.comparison[verdict.best_of(study.evaluation)[0]],
        measures=measure_cells(study.evaluation),
        titles=TITLES,
        figures=figures(study),
        most_in_legend=MOST_IN_LEGEND,
        crowded=is_crowded(study),
        shown=shown.tolist(),
        profiles=[
            (task.schema.names[j], traits(task, j, shown)) for j in study.telling[:_MOST_TRAITS]
        ],
        ranked=study.ranking[:_MOST_RANKED],
        problems=problems(study) + [("Reading", notice) for notice in notices],
        suspects=study.suspects.tolist(),
        outliers=study.outliers.tolist(),
        records=dict(zip(study.quoted_rows.tolist(), records, strict=True)),
        atypical_level=ATYPICAL,
        typicality_verdict=verdict.typicality(study.evaluation),
        quoted_columns=quoted_columns(study),
        summary=summary(study.model),
    )


def _chance(logarithm: float) -> str:
    return percent(max(np.exp(logarithm), np.finfo(float).tiny))
