"""How long the language server takes, from a message until its answer, on each shipped spec.

python -m benchmarks.editor
"""

import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.lsp.editor import CURSOR, Editor
from tests.support import SPECS


def milliseconds(request, *arguments):
    start = time.perf_counter()
    request(*arguments)
    return 1000 * (time.perf_counter() - start)


def timings(editor, path):
    """The last line of the layers is typed again, a letter at a time."""
    text, name = path.read_text("utf-8"), path.name
    end = len(text[: text.index("\noutputs")].rstrip())
    heads, tail = [text[:n] for n in range(text.rindex("\n", 0, end) + 1, end + 1)], text[end:]
    found = {
        "diagnostics on opening": [milliseconds(editor.write, text, name)],
        "diagnostics after a keystroke": [
            milliseconds(editor.write, x + tail, name) for x in heads
        ],
    }
    for request in ("completion", "hover"):
        typed = (head + CURSOR + tail for head in heads[::4])
        found[request] = [milliseconds(editor.at_cursor, request, x, name) for x in typed]
    editor.close(name)
    return found


def main():
    rows = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        editor = Editor(Path(folder))
        for path in sorted(SPECS.glob("*.yaml")):
            for row, times in timings(editor, path).items():
                rows[row] += [(x, path.stem) for x in times]
        editor.quit()
    for row, times in rows.items():
        median, (worst, name) = statistics.median(x for x, _ in times), max(times)
        slow = sorted({name for x, name in times if x > 100})
        print(f"{row}: {len(times)} times, median {median:.0f} ms, at most {worst:.0f} ms ({name})")
        print(f"  over 100 ms: {', '.join(slow) or 'none'}")


if __name__ == "__main__":
    main()
