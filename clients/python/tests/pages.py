"""Runs the examples of a page of the manual."""

import re

from agent_process import ROOT


def run_examples(page, **given):
    """Runs the page's `python` blocks in order, in one namespace, and returns that namespace."""
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, given)
    return given
