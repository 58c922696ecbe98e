import importlib.util
import subprocess
import sys

import pytest
from agent_process import ROOT

FRAMEWORKS = {"agents", "deepagents", "inspect_ai", "pydantic_ai"}


def test_the_client_loads_no_framework_even_where_all_are_installed():
    assert all(importlib.util.find_spec(name) for name in FRAMEWORKS)
    code = "import sys, guestwire, guestwire.aio; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "guestwire.aio" in loaded
    assert not loaded & {*FRAMEWORKS, "pydantic", "anyio"}


@pytest.mark.parametrize("extra", ["deepagents", "inspect", "openai-agents", "pydantic-ai"])
def test_an_adapter_without_its_framework_names_the_extra(extra):
    """The import runs in the client's own virtual environment, because no framework is installed there."""
    code = f"import guestwire.{extra.replace('-', '_')}"
    ended = subprocess.run([ROOT / "clients/python/.venv/bin/python", "-c", code], capture_output=True, text=True)
    last_line = ended.stderr.splitlines()[-1]
    assert last_line.startswith("ModuleNotFoundError: No module named")
    assert last_line.endswith(f"install guestwire[{extra}].")
