"""The rules of .gitignore files, as git applies them.

git matches bytes, so patterns and paths are decoded as Latin-1 here, with one character for each byte.

The usual libraries will not do. They also match a path's parent folders, which is wrong once several .gitignore files
apply. And they can backtrack without bound on a pattern, which an untrusted guest may have written.
"""

import dataclasses
import re
import string
from collections.abc import Sequence

from ..._errors import invalid
from ..._requests import to_bytes
from ..wildcards import STAR, compile_name, set_piece

_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": "".join(map(chr, range(33, 127))),
    "lower": string.ascii_lowercase,
    "print": "".join(map(chr, range(32, 127))),
    "punct": string.punctuation,
    "space": " \t\n\r",
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_CLASS = re.compile(r"\[:([^\]]{0,64}):\]")
_ANY_NAME = compile_name([STAR])
_NO_NAME = re.compile("(?!)")


class _MalformedError(Exception):
    """Raised for a malformed pattern, which matches nothing."""


class _Rule:
    """One line of a .gitignore."""

    def __init__(self, line: str) -> None:
        self.negated = line.startswith("!")
        pattern = line[self.negated :]
        self._only_folders = pattern.endswith("/")
        pattern = pattern.removesuffix("/")
        self._anchored = "/" in pattern
        self._parts: list[re.Pattern[str] | None] = []
        """One pattern for each name in the path. None stands for "**", which matches any number of names."""
        for pieces in _split(pattern.removeprefix("/")):
            self._parts.append(None if self._anchored and _spans_names(pieces) else compile_name(pieces))
        if self._parts[-1] is None:
            self._parts.append(_ANY_NAME)

    def matches(self, names: list[str], is_folder: bool) -> bool:
        parts = self._parts
        if (self._only_folders and not is_folder) or not (parts[-1] and parts[-1].fullmatch(names[-1])):
            return False
        if not self._anchored:
            return True
        # After a mismatch, backtrack only to the last "**" and let it take one more name. Retrying an earlier "**"
        # could not find any new match, so the time stays polynomial.
        next_part = next_name = spanned_to = 0
        after_span = None
        while next_name < len(names):
            part = parts[next_part] if next_part < len(parts) else _NO_NAME
            if part is None:
                after_span = next_part = next_part + 1
                spanned_to = next_name
            elif part.fullmatch(names[next_name]):
                next_part, next_name = next_part + 1, next_name + 1
            elif after_span is None:
                return False
            else:
                next_part, next_name = after_span, (spanned_to := spanned_to + 1)
        return next_part == len(parts)


@dataclasses.dataclass(frozen=True, slots=True)
class _Layer:
    """The rules of one folder."""

    rules: list[_Rule]
    """The rules in reverse order, since the last matching line wins."""
    depth: int
    """The folder's depth below the top of the tree. It is 0 for a folder above the top."""
    above: tuple[str, ...] = ()
    """For a folder above the top, the names that lead from it to the top."""


@dataclasses.dataclass(frozen=True, slots=True)
class Rules:
    """All the rules that hold in one folder of a tree."""

    _layers: tuple[_Layer, ...] = ()
    """The layers, deepest first."""
    _in_git_folder: bool = False

    @staticmethod
    def of_parents(parents: Sequence[tuple[bytes, bytes]]) -> "Rules":
        """Builds the rules that the top inherits. `parents` is as `read_parents` returns it."""
        if any(child == b".git" for _, child in parents):
            return Rules((), True)
        layers: tuple[_Layer, ...] = ()
        for text, child in parents:
            name = child.decode("latin-1")
            layers = tuple(_Layer(each.rules, 0, (*each.above, name)) for each in (_Layer(_parse(text), 0), *layers))
            # If these rules ignore the top itself, drop them all, since the caller asked for that folder by name.
            if Rules(layers)._decide([], is_folder=True):
                return Rules()
        return Rules(layers)

    @staticmethod
    def of_excludes(lines: Sequence[str]) -> "Rules":
        for line in lines:
            if "\n" in line or "\r" in line:
                raise invalid("exclude", f"has a line break in {line!r}: give one pattern in each item")
            if mistake := _mistake_in(line):
                raise invalid("exclude", f"has {line!r}, which would match nothing: {mistake}")
        return Rules((_Layer(_parse(to_bytes("exclude", "\n".join(lines))), 0),))

    def entering(self, path: str, text: bytes, *, is_repository: bool) -> "Rules":
        """Returns the rules inside a folder whose own rules are `text`. A nested repository drops the outer layers."""
        if self._in_git_folder or path.endswith("/.git"):
            return Rules((), True)
        inherited = () if is_repository else self._layers
        return Rules((_Layer(_parse(text), path.count("/")), *inherited) if text else inherited)

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        """Like `matches`, except that ".git" itself is never ignored."""
        return not path.endswith("/.git") and self.matches(path, is_folder=is_folder)

    def matches(self, path: str, *, is_folder: bool) -> bool:
        """Returns whether the rules match the path itself. The walk has already checked its parent folders."""
        if not self._layers:
            return False
        return self._decide(to_bytes("path", path).decode("latin-1").split("/")[1:], is_folder=is_folder)

    def _decide(self, names: list[str], *, is_folder: bool) -> bool:
        for layer in self._layers:
            from_layer = [*layer.above, *names[layer.depth :]]
            for rule in layer.rules:
                if rule.matches(from_layer, is_folder):
                    return not rule.negated
        return False


def _mistake_in(pattern: str) -> str | None:
    """Returns why a pattern cannot match, or None if it can.

    git silently skips such a line, but here that would send or delete files that the caller meant to exclude.
    """
    bare = re.sub(r"\\.", "x", pattern)
    names = bare.removeprefix("!").removeprefix("/").rstrip(" ").removesuffix("/").split("/")
    if bare.startswith("#"):
        return 'it is a comment, unless it begins with "\\#"'
    if {"", ".", ".."}.intersection(names):
        return 'a part of it is empty, "." or "..", and "/name" is the way to name something at the top'
    if re.search(r"\\$|\[[^\]]*$", bare):
        return 'it ends in a backslash, or has a "[" that is not closed'
    if re.search(r"\{.*,.*\}", bare):
        return "braces are not expanded, so give a pattern for each choice"
    return None


def _parse(text: bytes) -> list[_Rule]:
    rules = []
    for line in reversed(text.decode("latin-1").split("\n")):
        pattern = _trim(line.removesuffix("\r").partition("\0")[0])
        if pattern and not pattern.startswith("#"):
            try:
                rules.append(_Rule(pattern))
            except _MalformedError:
                continue
    return rules


def _trim(line: str) -> str:
    """Removes trailing spaces, except one that is escaped with a backslash."""
    trimmed = line.rstrip(" ")
    backslashes = len(trimmed) - len(trimmed.rstrip("\\"))
    return line[: len(trimmed) + backslashes % 2]


def _split(pattern: str) -> list[list[str]]:
    """Splits a pattern at its slashes, and each name into the pieces that `compile_name` takes."""
    names: list[list[str]] = [[]]
    at = 0
    while at < len(pattern):
        if pattern[at] == "[":
            piece, at = _read_set(pattern, at + 1)
        elif pattern[at] in "*?":
            piece, at = STAR if pattern[at] == "*" else ".", at + 1
        else:
            # In git, "**" can match zero folders only before an unescaped slash, so require one folder here.
            if pattern.startswith("\\/", at) and _spans_names(names[-1]):
                names.append([STAR])
            character, at = _read_character(pattern, at)
            if character == "/":
                names.append([])
                continue
            piece = re.escape(character)
        names[-1].append(piece)
    return names


def _spans_names(pieces: list[str]) -> bool:
    return len(pieces) > 1 and set(pieces) == {STAR}


def _read_character(pattern: str, at: int) -> tuple[str, int]:
    at += pattern.startswith("\\", at)
    if at >= len(pattern):
        raise _MalformedError
    return pattern[at], at + 1


def _read_set(pattern: str, at: int) -> tuple[str, int]:
    """Parses a set such as "[a-z]". Returns its piece and the index after it. A "]" that comes first is a member."""
    negated = pattern.startswith(("!", "^"), at)
    at += negated
    ranges: list[tuple[str, str]] = []
    while not (ranges and pattern.startswith("]", at)):
        if named := _CLASS.match(pattern, at):
            if named[1] not in _CLASSES:
                raise _MalformedError
            ranges += [(member, member) for member in _CLASSES[named[1]]]
            at = named.end()
            continue
        first, at = _read_character(pattern, at)
        ranges.append((first, first))
        if pattern.startswith("-", at) and not pattern.startswith("-]", at):
            last, at = _read_character(pattern, at + 1)
            ranges.append((first, last))
    return set_piece(ranges, negated), at + 1
