from urllib.parse import unquote

import pytest

from tests.lsp.editor import Editor


@pytest.fixture(scope="package")
def _running(tmp_path_factory):
    editor = Editor(tmp_path_factory.mktemp("specs"))
    yield editor
    assert editor.quit() == 0


@pytest.fixture
def editor(_running, tmp_path):
    """One server for all tests, in a new folder and with no file open."""
    _running.folder = tmp_path
    yield _running
    for uri in list(_running.texts):
        _running.close(unquote(uri.rpartition("/")[2]))
