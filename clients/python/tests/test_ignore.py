"""Compares the ignore rules with git's own results."""

import os
import random
import subprocess

import pytest

from guestwire._files.sync.ignore import Rules
from guestwire._files.wildcards import LastNames

PIECES = [*"ab.-]![ *?/é", "*", "/", "**/", "/**", "[a-b]", "[!a]", "[]a]", "[[:alpha:]]", "[b-a]", r"\*", "\\ ", "\\"]
NAMES = ["a", "b", "ab", "ba", "a.b", "a b", "a ", "*", "]", "-", "!a", "é"]


@pytest.mark.parametrize("rounds", [40, pytest.param(1500, marks=pytest.mark.full)])
def test_random_rules_ignore_what_git_does(tmp_path, rounds):
    subprocess.run(["git", "init", "-q", "--template="], cwd=tmp_path, check=True)
    folders, chance = ["", "/a", "/a/a", "/a/ab", "/a/a/a", "/ab"], random.Random(1)
    files = [f"{folder}/{name}" for folder in folders for name in NAMES if f"{folder}/{name}" not in folders]
    for path in files:
        os.makedirs(os.path.dirname(f"{tmp_path}{path}"), exist_ok=True)
        open(f"{tmp_path}{path}", "w").close()

    def line():
        # Patterns such as "a**/b" are left out. Before version 2.52, git lets that "**" span folders, although its
        # manual says otherwise.
        pattern = "".join(chance.choices(PIECES, k=chance.randint(1, 4)))
        return line() if "**" in pattern.replace("/**", "").removeprefix("**") else pattern

    for _ in range(rounds):
        texts, rules, ignored = {}, {}, set()
        for folder in folders:
            lines = [chance.choice(["", "", "!"]) + line() + chance.choice(["\n", "\r\n"]) for _ in range(4)]
            texts[folder] = "".join(lines).encode()
            (tmp_path / folder[1:] / ".gitignore").write_bytes(texts[folder])
        for path in [*folders, *files]:
            parent = path.rpartition("/")[0]
            if path and (parent in ignored or rules[parent].ignores(path, is_folder=path in folders)):
                ignored.add(path)
            elif path in folders:
                rules[path] = rules.get(parent, Rules()).entering(path, texts[path], is_repository=False)
        listing = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
        kept = {f"/{path}" for path in subprocess.check_output(listing, cwd=tmp_path).decode().split("\0")}
        assert set(files) - ignored == set(files) & kept, texts


def test_no_pattern_makes_a_match_take_long():
    rules = Rules().entering("", b"*a" * 100 + b"b\n" + b"**/a/" * 100 + b"b/a", is_repository=False)
    assert not rules.ignores("/" + "a" * 255, is_folder=False)
    assert not rules.ignores("/a" * 500, is_folder=False)


@pytest.mark.parametrize(
    ("glob", "possible", "impossible"),
    [
        ("dist/*.whl", ["a.whl"], [".a.whl", ".bashrc", "a.whl\0"]),
        ("{a/*.x,b/c{d,e}}/", ["a.x", "cd", "ce"], ["c", "a"]),
        ("**", ["a"], ["", ".", "..", ".git"]),
        (r"*/.[!a-c]\*", [".d*"], [".b*", ".dd"]),
        ("*/{a}[", ["{a}["], ["a"]),
    ],
)
def test_the_names_that_a_glob_can_give(glob, possible, impossible):
    assert [name for name in possible + impossible if name in LastNames(glob)] == possible
