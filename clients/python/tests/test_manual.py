import re

from agent_process import ROOT

import guestwire


def test_the_manuals_examples_work(agent, vm):
    """Runs the manual's examples. One that needs more than a shell in the guest is marked `py`, and is left out."""
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert len(examples) > 5
    for example in examples:
        exec(example, {"guestwire": guestwire, "target": agent.target, "vm": vm})
