"""A helper makes way for a model of the same name."""

from __future__ import annotations

import re

_STRING = r"""(?:"{3}[\s\S]*?"{3}|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
_TOKEN = re.compile(rf'-> "\w+"|(?P<formatted>\bf{_STRING})|(?P<text>{_STRING}|#.*)|\.?\w+')


def renamed(code: str, name: str) -> str:
    """With `name_` for the name in code and in annotations, but not in strings or comments."""

    def in_code(text: str) -> str:
        return re.sub(rf"(?<![\w.]){name}\b", f"{name}_", text)

    def change(token: re.Match[str]) -> str:
        if token["formatted"]:
            return re.sub(r"\{[^{}]*\}", lambda field: in_code(field[0]), token[0])
        return token[0] if token["text"] else in_code(token[0])

    return _TOKEN.sub(change, code)
