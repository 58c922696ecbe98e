import importlib.util
import subprocess
import sys

FRAMEWORKS = {"agents", "deepagents", "inspect_ai", "pydantic_ai"}


def test_the_client_loads_no_framework_even_where_all_are_installed():
    assert all(importlib.util.find_spec(name) for name in FRAMEWORKS)
    code = "import sys, guestwire, guestwire.aio; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "guestwire.aio" in loaded
    assert not loaded & {*FRAMEWORKS, "pydantic", "anyio"}
