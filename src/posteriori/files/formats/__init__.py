"""A `Reader` for each format, chosen by the file's content.

`delimited.py` reads CSV and TSV, and spreadsheets once `excel.py` has turned them into CSV. It
takes lines from `text.py`, quoting from `dialect.py`, the header's place from `layout.py` and the
decimal mark from `notation.py`. The other formats bring their own types, and extend `typed.py`.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from posteriori.files.formats.delimited import Delimited
from posteriori.files.formats.records import Records
from posteriori.files.formats.text import Text
from posteriori.files.reader import Options, Reader

# How files of each format begin.
_PARQUET = b"PAR1\x15"
_SPREADSHEET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SPSS = (b"$FL2", b"$FL3")
_SAS = (bytes(12) + b"\xc2\xea\x81\x60", b"HEADER RECORD*******LIB")  # A data set; transport.
_STATA = re.compile(rb"<stata_dta>|[h-s][\x01\x02]\x01")  # Older files: version, byte order, 1.
_JSON_LINES = re.compile(r'\s*((#|//|```).*\s+)?\{\s*["}]')  # A remark is then refused as no JSON.
_JSON_ARRAY = re.compile(r"\s*\[\s*\{")
_ARFF = re.compile(r"(?:\s++|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
_LIBSVM = re.compile(
    r"(?:\s++|#.*+)*+[-+]?[\d.,]+( qid:\d+)?([ \t]+\d+:[-+.\deE]+)+\s*([#\r\n]|\Z)"
)


def open_readers(
    path: Path, name: str, options: Options, temporary: Callable[[], Path]
) -> Sequence[Reader]:
    """Return the reader of a file, or those of a folder. `temporary` gives a scratch path."""
    if path.is_dir():
        from posteriori.files.formats.parquet import read_folder

        return read_folder(path, name, options.needs)
    return [_open_file(path, name, options, temporary)]


def _open_file(path: Path, name: str, options: Options, temporary: Callable[[], Path]) -> Reader:
    with path.open("rb") as file:
        magic = file.read(32)
    if magic.startswith(_PARQUET):
        from posteriori.files.formats.parquet import Parquet

        return Parquet(path, name, options.needs)
    if magic.startswith(_SPREADSHEET):
        from posteriori.files.formats.excel import read_sheet

        return read_sheet(path, name, options, temporary)
    if magic.startswith(_SPSS) or _STATA.match(magic):
        from posteriori.files.formats.labelled import Labelled

        program = "SPSS" if magic.startswith(_SPSS) else "Stata"
        return Labelled(path, name, program, options.encoding)
    if magic.startswith(_SAS):
        raise ValueError(
            f"{name} is a SAS file, which the command line does not read. Export it as CSV or, in "
            "Python, read it with pandas.read_sas."
        )
    text = Text(path, name, options.encoding)
    if _JSON_LINES.match(text.head):
        return Records(text, temporary())
    if _ARFF.match(text.head):
        from posteriori.files.formats.arff import Arff

        return Arff(text)
    if _JSON_ARRAY.match(text.head):
        raise ValueError(
            f"{name} is one JSON array. Write it as JSON Lines, an object a line, as "
            "jq -c '.[]' does."
        )
    if _LIBSVM.match(text.head):
        raise ValueError(
            f"{name} is in the LIBSVM format, which the command line does not read. In Python, "
            "read it with scikit-learn's load_svmlight_file and fit on the sparse matrix."
        )
    return Delimited(text, options)
