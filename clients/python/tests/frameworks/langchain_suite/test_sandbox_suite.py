"""LangChain's own suite for sandboxes, in a real guest. frameworks/test-deepagents.sh installs and runs it."""

import deepagents
import pytest
from langchain_tests.integration_tests.sandboxes import SandboxIntegrationTests

from guestwire.deepagents import GuestwireSandbox

pytestmark = [
    pytest.mark.full,
    pytest.mark.timeout(1800),
    # The suite defines a fixture in a way that pytest has deprecated.
    pytest.mark.filterwarnings("ignore:Class-scoped fixture"),
]

# These tests expect behaviour that Deep Agents 0.7 changed in BaseSandbox, which every sandbox inherits from. The suite
# has not been updated for that.
RELATIVE = "it expects glob to give relative paths, and they are now absolute"
OUTDATED = {
    "test_glob": RELATIVE,
    "test_glob_basic_pattern": RELATIVE,
    "test_glob_hidden_files_explicitly": RELATIVE,
    "test_glob_with_character_class": RELATIVE,
    "test_glob_with_question_mark": RELATIVE,
    "test_glob_with_directories": "it expects glob to match folders, and it now matches only files",
    "test_write_existing_file_fails": "it expects write to refuse a file that exists, and write now replaces it",
}


class TestGuestwire(SandboxIntegrationTests):
    @pytest.fixture(autouse=True)
    def expect_outdated_tests_to_fail(self, request):
        """Marks the outdated tests as strict expected failures: they still run, and one that passes fails the run."""
        if (reason := OUTDATED.get(request.node.name)) and not deepagents.__version__.startswith("0.6."):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, debian_launcher):
        with GuestwireSandbox(launcher=debian_launcher) as sandbox:
            yield sandbox
