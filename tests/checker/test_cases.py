"""Each case holds its verdict: `# expect: STATUS`, or `# refused: KIND` on the line at fault."""

import re

import pytest

import blueprint
from tests.support import ROOT, errors

CASES = ROOT / "tests" / "cases"
STATUSES = ["exact", "conditional", "approximate"]


def cases(pattern):
    paths = sorted(CASES.rglob(pattern))
    return pytest.mark.parametrize("path", paths, ids=[f"{x.parent.name}/{x.stem}" for x in paths])


@cases("ok_*.yaml")
def test_accepted_with_its_status(path):
    report = blueprint.check(path)
    expected = re.search(r"# expect: (\w+)", path.read_text())
    weakest = max((x.status for x in report.guarantees), key=STATUSES.index, default=None)
    assert weakest == (expected and expected[1])


@cases("bad_*.yaml")
def test_refused_at_its_line(path):
    lines = path.read_text().splitlines()

    def is_marked(error):
        mark = re.search(r"# refused: (\w+) ?(.*)", lines[error.line - 1])
        return (
            mark and mark[1] in ("any", error.kind) and (error.symmetry or "").startswith(mark[2])
        )

    found = errors(path)
    assert any(map(is_marked, found))
    assert all(error.help for error in found if error.kind == "symmetry")
