import pytest

from posteriori.files.formats import delimited, records, text


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1)
    monkeypatch.setattr(records, "BLOCK_BYTES", 1)
    monkeypatch.setattr(text, "HEAD_BYTES", 256)
