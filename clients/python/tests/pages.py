"""Runs the examples of a page of the manual."""

import re

from agent_process import ROOT


def run_examples(page, **given):
    """Runs the blocks marked `python` in order, in one namespace, and returns that."""
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, given)
    return given
