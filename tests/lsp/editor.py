"""An editor's side of the protocol, written out, so that it shares no code with the server's."""

import json
import re
import subprocess
import sys
from itertools import count
from textwrap import dedent

from tests.support import ROOT

CURSOR = "‸"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|\Z)")
_CODECS = {"utf-16": ("utf-16-le", 2), "utf-8": ("utf-8", 1)}


class Editor:
    def __init__(self, folder, encoding="utf-16", python=("-m", "blueprint", "lsp")):
        self.folder, self.texts, self.numbers = folder, {}, count(1)
        self.codec, self.unit = _CODECS[encoding]
        self.published, self.complaints = {}, []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.server = subprocess.Popen([sys.executable, *python], cwd=ROOT, **pipes)
        # An editor that names no encoding counts in UTF-16.
        wishes = {} if encoding == "utf-16" else {"general": {"positionEncodings": [encoding]}}
        self.capabilities = self.ask("initialize", capabilities=wishes)["capabilities"]
        self.tell("initialized")

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.server.stdin.flush()

    def _receive(self):
        headers = b""
        while not headers.endswith(b"\r\n\r\n"):
            line = self.server.stdout.readline()
            assert line, "the server has gone"
            headers += line
        message = json.loads(self.server.stdout.read(int(re.search(rb"Length: (\d+)", headers)[1])))
        if message.get("method") == "textDocument/publishDiagnostics":
            self.published[message["params"]["uri"]] = message["params"]
        elif message.get("method") == "window/showMessage":
            self.complaints.append(message["params"]["message"])
        return message

    def tell(self, method, **params):
        self._send(method=method, params=params)

    def ask(self, method, **params):
        self._send(id=(number := next(self.numbers)), method=method, params=params or None)
        while (message := self._receive()).get("id") != number:
            pass
        assert "error" not in message, message
        return message["result"]

    def quit(self):
        self.ask("shutdown")
        self._send(method="exit")
        self.server.communicate()
        return self.server.returncode

    def uri(self, name="spec.yaml"):
        return (self.folder / name).as_uri()

    def _units(self, text):
        return len(text.encode(self.codec, "surrogatepass")) // self.unit

    def position(self, text, offset):
        lines = re.split(r"\r\n|\r|\n", text[:offset])
        return {"line": len(lines) - 1, "character": self._units(lines[-1])}

    def offset(self, text, position):
        lines = _LINE.findall(text)
        before = lines[position["line"]].encode(self.codec)[: position["character"] * self.unit]
        return sum(map(len, lines[: position["line"]])) + len(before.decode(self.codec))

    def marked(self, span, text=None):
        text = self.texts[self.uri()] if text is None else text
        return text[self.offset(text, span["start"]) : self.offset(text, span["end"])]

    def type(self, text, name="spec.yaml"):
        """Makes this the file's text, without waiting for the server."""
        uri, version = self.uri(name), next(self.numbers)
        if uri in self.texts:
            document = {"uri": uri, "version": version}
            self.tell(
                "textDocument/didChange", textDocument=document, contentChanges=[{"text": text}]
            )
        else:
            document = {"uri": uri, "languageId": "yaml", "version": version, "text": text}
            self.tell("textDocument/didOpen", textDocument=document)
        self.texts[uri] = text
        return version

    def write(self, text, name="spec.yaml"):
        """The diagnostics of this text."""
        version = self.type(text, name)
        while self.published.get(self.uri(name), {}).get("version") != version:
            self._receive()
        assert self.complaints == []
        return self.published[self.uri(name)]["diagnostics"]

    def next_diagnostics(self, name="spec.yaml"):
        while (self._receive().get("params") or {}).get("uri") != self.uri(name):
            pass
        return self.published[self.uri(name)]["diagnostics"]

    def close(self, name):
        del self.texts[self.uri(name)]
        self.tell("textDocument/didClose", textDocument={"uri": self.uri(name)})

    def at_cursor(self, request, text, name="spec.yaml"):
        plain = text.replace(CURSOR, "")
        self.type(plain, name)
        position = self.position(plain, text.index(CURSOR))
        return self.ask(
            f"textDocument/{request}", textDocument={"uri": self.uri(name)}, position=position
        )

    def fixes(self, text):
        """The text after each quick fix of its first diagnostic, by the fix's title."""
        first = self.write(text)[0]
        actions = self.ask(
            "textDocument/codeAction",
            textDocument={"uri": self.uri()},
            range=first["range"],
            context={"diagnostics": [first]},
        )
        own = (x for x in actions if x["diagnostics"] == [first])
        return {x["title"]: self._edited(text, x["edit"]["changes"][self.uri()]) for x in own}

    def _edited(self, text, edits):
        spans = [[self.offset(text, x["range"][end]) for end in ("start", "end")] for x in edits]
        for (start, end), new in sorted(zip(spans, (x["newText"] for x in edits), strict=True))[
            ::-1
        ]:
            text = text[:start] + new + text[end:]
        return text


def spec_text(layers, inputs="x: scalar(4)", outputs="h: scalar(4)", **keys):
    """In block form, on a graph unless said otherwise."""

    def block(key, text):
        return f"{key}:\n" + "".join(f"  {line}\n" for line in dedent(text).strip("\n").split("\n"))

    head = {"domain": "graph", "symmetry": "permutation", **keys}
    lines = (block(key, x) if "\n" in x else f"{key}: {x}\n" for key, x in head.items())
    return (
        "".join(lines)
        + block("inputs", inputs)
        + block("layers", layers)
        + block("outputs", outputs)
    )
