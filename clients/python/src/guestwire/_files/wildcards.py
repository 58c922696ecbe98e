"""Matches one name against a pattern with wildcards, without the exponential backtracking of a naive regex."""

import re
from collections.abc import Iterable, Iterator

STAR = "*"
"""The piece that matches any run of characters. Every other piece is a regular expression for one character."""

_GLOB_TOKEN = re.compile(r"\\.|\[[!^]?(?:\\.|[^/\\])(?:\\.|[^\]/\\])*\]|.", re.DOTALL)
_SET_MEMBER = re.compile(r"\\?(.)(?:-\\?(.))?", re.DOTALL)


def compile_name(pieces: Iterable[str]) -> re.Pattern[str]:
    """Compiles pieces into a regex. The text between two stars matches at its first occurrence, and is never retried.

    A later occurrence could not help the rest to match. The lookahead and backreference make each such match atomic.
    """
    runs = [""]
    for piece in pieces:
        if piece != STAR:
            runs[-1] += piece
        elif runs[-1] or len(runs) == 1:
            runs.append("")
    middle = "".join(f"(?=(?P<g{n}>.*?{run}))(?P=g{n})" for n, run in enumerate(runs[1:-1]))
    return re.compile(runs[0] + middle + (f".*{runs[-1]}" if len(runs) > 1 else ""), re.DOTALL)


def set_piece(ranges: Iterable[tuple[str, str]], negated: bool) -> str:
    members = "".join(f"{re.escape(first)}-{re.escape(last)}" for first, last in ranges if first <= last)
    if not members:
        return "." if negated else "(?!)"
    return f"[^{members}]" if negated else f"[{members}]"


class LastNames:
    """The set of names that could be the last part of a match of a glob. FindRequest in files.proto has the syntax."""

    def __init__(self, glob: str) -> None:
        self._plain: set[str] = set()
        self._wild: list[tuple[re.Pattern[str], bool]] = []
        for tokens in _expand_braces([token.replace("\\/", "/") for token in _GLOB_TOKEN.findall(glob)]):
            while tokens and tokens[-1] == "/":
                tokens = tokens[:-1]
            last = tokens[len(tokens) - tokens[::-1].index("/") :] if "/" in tokens else tokens
            if any(token in ("*", "?") or (token[0] == "[" and len(token) > 1) for token in last):
                self._wild.append((compile_name(map(_glob_piece, last)), last[0] in (".", "\\.")))
            else:
                self._plain.add("".join(token[-1] for token in last))

    def __contains__(self, name: str) -> bool:
        if name in self._plain:
            return True
        if name in ("", ".", "..") or "\0" in name:
            return False
        return any(pattern.fullmatch(name) and (dotted or name[0] != ".") for pattern, dotted in self._wild)


def _glob_piece(token: str) -> str:
    if token[0] == "[" and len(token) > 1:
        negated = token[1] in "!^" and len(token) > 3
        members = _SET_MEMBER.findall(token[1 + negated : -1])
        return set_piece([(first, last or first) for first, last in members], negated)
    return {"*": STAR, "?": "."}.get(token) or re.escape(token[-1])


def _expand_braces(tokens: list[str]) -> Iterator[list[str]]:
    """Expands each closed pair of braces that contains a comma. As in a shell, any other brace is literal."""
    opened: list[list[int]] = []
    for at, token in enumerate(tokens):
        if token == "{":
            opened.append([at])
        elif token == "," and opened:
            opened[-1].append(at)
        elif token == "}" and opened and len(marks := opened.pop()) > 1:
            for start, end in zip(marks, [*marks[1:], at], strict=True):
                yield from _expand_braces(tokens[: marks[0]] + tokens[start + 1 : end] + tokens[at + 1 :])
            return
    yield tokens
