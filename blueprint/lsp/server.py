"""The open files, and their diagnostics."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import FeatureNotificationError
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from blueprint.frontend.diagnostics import Diagnostic
from blueprint.lsp.drafts import Draft, extent
from blueprint.lsp.entries import Target
from blueprint.lsp.positions import Positions

# Long enough to read the changes that are already waiting, so that only the last is checked.
_PAUSE_SECONDS = 0.003
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


def _version() -> str:
    with suppress(PackageNotFoundError):
        return version("gdl-blueprint")
    return "unknown"


def _path_of(uri: str) -> Path:
    """A buffer that is no file yet counts as lying in the server's own folder."""
    return Path(to_fs_path(uri) or "untitled.yaml").absolute()


def _resolved(path: Path) -> Path:
    with suppress(OSError, ValueError, RuntimeError):
        return path.resolve()
    return path


class SpecServer(LanguageServer):
    def __init__(self) -> None:
        super().__init__("blueprint", _version(), types.TextDocumentSyncKind.Full)
        self._paths: dict[str, Path] = {}  # of the open files, resolved, by URI
        self._drafts: dict[str, Draft] = {}  # each until it, or a file that it uses, changes
        self._waiting: dict[str, asyncio.TimerHandle] = {}

    def _text(self, uri: str) -> str:
        return self.workspace.get_text_document(uri).source

    def draft(self, uri: str) -> Draft | None:
        if uri in self._paths and uri not in self._drafts:
            unsaved = {path: self._text(x) for x, path in self._paths.items() if to_fs_path(x)}
            self._drafts[uri] = Draft(_path_of(uri), self._text(uri), unsaved)
        return self._drafts.get(uri)

    def positions(self, draft: Draft) -> Positions:
        return Positions(draft.sent, self.workspace.position_codec)

    def location(self, target: Target, asker: str) -> types.Location:
        """An open file goes by the URI that the editor gave it, which may lead through a link."""
        path = _resolved(target.draft.path)
        known = (uri for uri in (asker, *self._paths) if self._paths.get(uri) == path)
        uri = next(known, None) or path.as_uri()
        return types.Location(uri, self.positions(target.draft).range(*target.extent))

    def opened(self, uri: str) -> None:
        """Or saved. Any file that has `use` may have been waiting for this one."""
        self._paths[uri] = _resolved(_path_of(uri))
        self._check_again(uri, lambda draft: draft.uses_files)

    def edited(self, uri: str) -> None:
        path = self._paths.get(uri)
        self._check_again(uri, lambda draft: any(x.path == path for x in draft.files))

    def closed(self, uri: str) -> None:
        self._paths.pop(uri, None)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        self._check_again(uri, lambda draft: draft.uses_files)

    def _check_again(self, changed: str, is_affected: Callable[[Draft], bool]) -> None:
        others = [uri for uri, x in self._drafts.items() if uri != changed and is_affected(x)]
        for uri in (changed, *others):
            self._drafts.pop(uri, None)
            self._check_soon(uri)

    def _check_soon(self, uri: str) -> None:
        if uri not in self._waiting:
            loop = asyncio.get_running_loop()
            self._waiting[uri] = loop.call_later(_PAUSE_SECONDS, self._publish, uri)

    def _publish(self, uri: str) -> None:
        del self._waiting[uri]
        if (draft := self.draft(uri)) is None:
            return
        try:
            found = list(self.diagnostics(uri, draft).values())
        except Exception as error:  # a fault of Blueprint's own must not leave stale marks
            self.report_server_error(error, FeatureNotificationError)
            found = []
        current = self.workspace.get_text_document(uri).version
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, current))

    def _trace(
        self, uri: str, draft: Draft, fault: Diagnostic
    ) -> Iterator[types.DiagnosticRelatedInformation]:
        """For a fault inside a definition, the term itself and the calls that lead to it."""
        steps = [
            (fault.span, "the term at fault"),
            *((x, "called here") for x in fault.calls[::-1]),
        ]
        for span, role in steps:
            if span != fault.place and (file := draft.file_of(span)):
                where = self.location(Target(file, extent(span)), uri)
                yield types.DiagnosticRelatedInformation(where, role)

    def diagnostics(self, uri: str, draft: Draft) -> dict[Diagnostic, types.Diagnostic]:
        """Each of `check`'s, with its form in the protocol."""
        positions, found = self.positions(draft), {}
        for fault in draft.diagnostics:
            message = fault.to_dict()["message"]
            found[fault] = types.Diagnostic(
                positions.range(*draft.marked_by(fault)),
                f"{message}\nhelp: {fault.help}" if fault.help else message,
                severity=_SEVERITIES[fault.severity],
                code=fault.kind,
                source="blueprint",
                related_information=list(self._trace(uri, draft, fault)) or None,
            )
        return found
