"""The arguments and options that commands share."""

import os
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from typer import Argument, BadParameter, Option


class Family(StrEnum):
    AUTO = "auto"
    QDA = "qda"
    LDA = "lda"
    NAIVE = "naive"


class Shape(StrEnum):
    AUTO = "auto"
    FULL = "full"
    SHARED = "shared"
    DIAGONAL = "diagonal"


def _limit_threads(count: int | None) -> int | None:
    if count:  # The kernels, Arrow and BLAS all follow this, and none is loaded yet.
        os.environ["OMP_NUM_THREADS"] = str(count)
    return count


def needs_a_name(path: str) -> str:
    """Refuse standard output for a result that cannot go to a terminal."""
    if path in ("", "-"):
        raise BadParameter("give a file name.")
    return path


@dataclass(frozen=True)
class Data:
    """The files that a command reads, and how. A command takes each field as a parameter."""

    # Paths stay strings, because `Path` would turn "./-" into standard input.
    paths: Annotated[
        list[str],
        Argument(
            metavar="DATA",
            help="CSV, TSV, JSON Lines, Parquet, xlsx, SPSS, Stata or ARFF files, folders of "
            "Parquet files, or - for standard input.",
        ),
    ]
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of text that is not UTF-8, such as cp1252.")
    ] = None
    separator: Annotated[
        str | None, Option(metavar="MARK", help="Between cells: one character, tab or space.")
    ] = None
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark: '.' or ','.")] = (
        None
    )
    header: Annotated[
        bool | None,
        Option("--header/--no-header", help="Without a header, the columns are called 1, 2, ..."),
    ] = None
    header_row: Annotated[
        int | None, Option(metavar="N", min=1, help="The line of the names, counting from 1.")
    ] = None
    skip_rows: Annotated[
        int | None, Option(metavar="N", min=0, help="Skip this many rows below the header.")
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a spreadsheet.")] = None
    missing: Annotated[
        list[str] | None,
        Option(
            metavar="VALUE",
            help="A value that means a gap, such as -999, or COLUMN=VALUE for one column. "
            "Repeatable.",
        ),
    ] = None


ModelFile = Annotated[str, Argument(metavar="MODEL", help="A saved model.")]
ModelOutput = Annotated[
    str,
    Option(
        "--output", "-o", metavar="MODEL", callback=needs_a_name, help="Where to save the model."
    ),
]
TableOutput = Annotated[
    str | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="A .csv, .jsonl or .parquet file; .gz compresses text. Else standard output.",
    ),
]
JsonLines = Annotated[bool, Option("--json", help="Write JSON Lines instead of CSV.")]
OtherTarget = Annotated[
    str | None,
    Option("--target", "-t", metavar="COLUMN", help="The labels, if not the model's column."),
]
Target = Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column of labels.")]

Numeric = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Read a column as measurements. Repeatable.")
]
Categorical = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Read a column as categories. Repeatable.")
]
Text = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Read a column as free text. Repeatable.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Leave a column out. Repeatable.")
]

Group = Annotated[
    str | None,
    Option(
        metavar="COLUMN", help="Rows that share a value, such as a patient, are held out together."
    ),
]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="How many rows each row counts as.")]
Select = Annotated[
    bool, Option("--select", help="Keep only the numeric columns that stepwise selection chooses.")
]
MaxColumns = Annotated[
    int | None, Option(metavar="N", min=1, help="Select at most this many. It implies --select.")
]

ModelFamily = Annotated[
    Family, Option("--model", help="auto tunes itself; the others are the textbook models.")
]
Shrinkage = Annotated[
    str | None,
    Option(metavar="0..1|auto", help="qda, lda: pull covariances toward their diagonals."),
]
Pooling = Annotated[
    float | None, Option(metavar="0..1", help="qda: pull covariances toward the shared one.")
]
Unbiased = Annotated[bool, Option("--unbiased", help="qda, lda, naive: use R's divisors.")]
Covariance = Annotated[Shape | None, Option(help="auto: fix the shape of the covariances.")]
Components = Annotated[
    int | None, Option(metavar="N", help="auto: the most clusters that a class may have.")
]
HalfLife = Annotated[
    float | None, Option(metavar="ROWS", help="Let a row count half once so many have followed it.")
]
KeepRows = Annotated[
    bool | None,
    Option(
        "--keep-rows/--no-keep-rows",
        help="auto: save the tuning sample, which is rows of the data, so that updates tune on it.",
    ),
]
Seed = Annotated[int | None, Option(metavar="N", min=0, help="The seed of random choices.")]

Priors = Annotated[
    str | None, Option(metavar="A=0.2,B=0.8", help="The probability of each class beforehand.")
]
Costs = Annotated[
    str | None,
    Option(metavar="FILE.csv", help="Costs of mistakes: rows are true classes, columns predicted."),
]

Threads = Annotated[
    int | None,
    Option(metavar="N", min=1, callback=_limit_threads, help="Use at most this many threads."),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on this Dask cluster, whose workers can see the files."),
]
