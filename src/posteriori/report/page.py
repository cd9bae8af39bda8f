"""From a study to its page."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from posteriori import __version__
from posteriori.analysis.canonical import TITLES
from posteriori.analysis.measures import ATYPICAL
from posteriori.analysis.printout import measure_cells
from posteriori.analysis.wording import amount, count, fixed, p_value, percent, plain
from posteriori.model.summary import summary
from posteriori.model.wording import counted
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
    """Return the columns of which the page may quote a row's cell."""
    return list(dict.fromkeys([*_leading_columns(study), *study.oddest_columns.values()]))


def _leading_columns(study: Study) -> list[str]:
    """Return the columns that the page shows of every row that it quotes."""
    return [study.task.schema.names[j] for j in study.telling[:_MOST_CELLS]]


def render(study: Study, source: str, notices: Sequence[str], records: Sequence[Record]) -> str:
    """Return the page as HTML.

    `notices` come from reading the file `source`, and `records` are the rows `study.quoted_rows`.
    """
    task = study.task
    largest_first = np.argsort(-study.totals, kind="stable")
    shown = np.sort(largest_first[:_MOST_CLASSES])
    profiles = [
        (task.schema.names[j], traits(task, j, shown)) for j in study.telling[:_MOST_TRAITS]
    ]
    best_family, _ = verdict.best_of(study.evaluation)
    return _template().render(
        version=__version__,
        source=source,
        study=study,
        task=task,
        found=study.evaluation,
        headline=verdict.headline(study),
        cautions=verdict.cautions(study),
        findings=verdict.findings(study),
        best=study.evaluation.comparison[best_family],
        measures=measure_cells(study.evaluation),
        titles=TITLES,
        figures=figures(study),
        most_in_legend=MOST_IN_LEGEND,
        crowded=is_crowded(study),
        shown=shown.tolist(),
        profiles=profiles,
        ranked=study.ranking[:_MOST_RANKED],
        problems=problems(study) + [("How the file was read", notice) for notice in notices],
        suspects=study.suspects.tolist(),
        outliers=study.outliers.tolist(),
        records=dict(zip(study.quoted_rows.tolist(), records, strict=True)),
        atypical_level=ATYPICAL,
        typicality_verdict=verdict.typicality(study.evaluation),
        leading_columns=_leading_columns(study),
        summary=summary(study.model),
    )


@cache
def _template() -> Template:
    """Return the page's template, with the filters that word its values."""
    environment = Environment(
        loader=PackageLoader("posteriori.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent,
        plain=plain,
        amount=amount,
        fixed=fixed,
        count=count,
        counted=counted,
        colour=colour,
        chance=_chance,
        typicality=_typicality,
        named=verdict.named,
        quoted=verdict.quoted,
        commas="{:,.0f}".format,
    )
    return environment.get_template("report.html")


def _typicality(value: float) -> str:
    """Return it rounded down, so that one under the limit is never shown as the limit itself."""
    return p_value(np.floor(value * 1000) / 1000)


def _chance(logarithm: float) -> str:
    """Return a log probability as a percentage. One that underflows is still shown as above 0."""
    return percent(max(np.exp(logarithm), np.finfo(float).tiny))
