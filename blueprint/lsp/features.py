"""The requests that the server answers, and the form of each answer."""

from __future__ import annotations

import gc

from lsprotocol import types

from blueprint.domains import DOMAIN_NAMES, domain_class
from blueprint.frontend.diagnostics import Source, Span
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.text import Text
from blueprint.library.table import usage
from blueprint.lsp.entries import Entry, Role
from blueprint.lsp.fixes import fixes_for
from blueprint.lsp.hover import hover_at
from blueprint.lsp.meanings import called_at, meaning_at, words_at
from blueprint.lsp.places import Place, place_at, place_to_type_at
from blueprint.lsp.server import SpecServer

_KINDS: dict[Role, types.CompletionItemKind] = {
    "key": types.CompletionItemKind.Property,
    "field": types.CompletionItemKind.Variable,
    "constant": types.CompletionItemKind.Constant,
    "function": types.CompletionItemKind.Function,
    "argument": types.CompletionItemKind.Field,
    "type": types.CompletionItemKind.Class,
    "word": types.CompletionItemKind.Keyword,
    "file": types.CompletionItemKind.Module,
}

AtPosition = (
    types.HoverParams | types.DefinitionParams | types.CompletionParams | types.SignatureHelpParams
)
OpenedOrSaved = types.DidOpenTextDocumentParams | types.DidSaveTextDocumentParams


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)


def _place(server: SpecServer, params: AtPosition, is_typing: bool = False) -> Place | None:
    draft = server.draft(params.text_document.uri)
    if draft is None or draft.is_foreign:
        return None
    offset = server.positions(draft).offset(params.position)
    return place_to_type_at(draft, offset) if is_typing else place_at(draft, offset)


def _initialize(server: SpecServer, params: types.InitializeParams) -> None:
    """Loads what the first check would wait for, and spares it from every later collection."""
    parse_formula(Text("x", Span(Source("", "x"), 0, 1)))
    for name in DOMAIN_NAMES:
        domain_class(name)
    gc.freeze()


def _opened(server: SpecServer, params: OpenedOrSaved) -> None:
    server.opened(params.text_document.uri)


def _edited(server: SpecServer, params: types.DidChangeTextDocumentParams) -> None:
    server.edited(params.text_document.uri)


def _closed(server: SpecServer, params: types.DidCloseTextDocumentParams) -> None:
    server.closed(params.text_document.uri)


def _hover(server: SpecServer, params: types.HoverParams) -> types.Hover | None:
    place = _place(server, params)
    if place is None or (found := hover_at(place)) is None:
        return None
    return types.Hover(_markdown(found[0]), server.positions(place.draft).range(*found[1]))


def _definition(server: SpecServer, params: types.DefinitionParams) -> types.Location | None:
    place = _place(server, params)
    entry = meaning_at(place) if place else None
    if entry is None or entry.target is None:
        return None
    return server.location(entry.target, params.text_document.uri)


def _item(entry: Entry, rank: int, place: Place) -> types.CompletionItem:
    is_new_key = entry.role == "key" and place.is_new_key
    return types.CompletionItem(
        entry.name,
        kind=_KINDS[entry.role],
        detail=entry.detail or None,
        documentation=_markdown(entry.doc) if entry.doc else None,
        sort_text=f"{rank:05}",
        insert_text=f"{entry.name}: " if is_new_key else None,
    )


def _completion(server: SpecServer, params: types.CompletionParams) -> types.CompletionList:
    place = _place(server, params, is_typing=True)
    items = [_item(x, rank, place) for rank, x in enumerate(words_at(place))] if place else []
    return types.CompletionList(is_incomplete=False, items=items)


def _signature(server: SpecServer, params: types.SignatureHelpParams) -> types.SignatureHelp | None:
    place = _place(server, params, is_typing=True)
    if place is None or (called := called_at(place)) is None:
        return None
    function, given = called
    label = f"{function.name}("
    parameters: list[types.ParameterInformation] = []
    for parameter in function.parameters:
        label += ", " if parameters else ""
        shown = usage("", [parameter])[1:-1]
        parameters.append(types.ParameterInformation((len(label), len(label) + len(shown))))
        label += shown
    doc = _markdown(function.doc) if function.doc else None
    # To the protocol, a number past the last parameter means none.
    active = function.parameters.index(given) if given else len(parameters)
    return types.SignatureHelp(
        [types.SignatureInformation(f"{label})", doc, parameters)], 0, active
    )


def _quick_fixes(server: SpecServer, params: types.CodeActionParams) -> list[types.CodeAction]:
    """Those of every fault on the lines that are asked about."""
    uri, asked, actions = params.text_document.uri, params.range, []
    kind, wanted = types.CodeActionKind.QuickFix, params.context.only
    if (draft := server.draft(uri)) is None or (wanted and kind not in wanted):
        return []
    positions = server.positions(draft)
    for fault, shown in server.diagnostics(uri, draft).items():
        if shown.range.start.line > asked.end.line or shown.range.end.line < asked.start.line:
            continue
        for fix in fixes_for(draft, fault):
            edits = [
                types.TextEdit(
                    positions.range(x.start, x.end), x.text.replace("\n", positions.newline)
                )
                for x in fix.edits
            ]
            change = types.WorkspaceEdit({uri: edits})
            actions.append(types.CodeAction(fix.title, kind, [shown], edit=change))
    return actions


def make_server() -> SpecServer:
    server = SpecServer()
    quick_fixes = types.CodeActionOptions([types.CodeActionKind.QuickFix])
    for method, handler, options in (
        (types.INITIALIZE, _initialize, None),
        (types.TEXT_DOCUMENT_DID_OPEN, _opened, None),
        (types.TEXT_DOCUMENT_DID_CHANGE, _edited, None),
        (types.TEXT_DOCUMENT_DID_SAVE, _opened, None),
        (types.TEXT_DOCUMENT_DID_CLOSE, _closed, None),
        (types.TEXT_DOCUMENT_HOVER, _hover, None),
        (types.TEXT_DOCUMENT_DEFINITION, _definition, None),
        (types.TEXT_DOCUMENT_COMPLETION, _completion, types.CompletionOptions(["("])),
        (types.TEXT_DOCUMENT_SIGNATURE_HELP, _signature, types.SignatureHelpOptions(["(", ","])),
        (types.TEXT_DOCUMENT_CODE_ACTION, _quick_fixes, quick_fixes),
    ):
        server.feature(method, options)(handler)
    return server
