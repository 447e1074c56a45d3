import pytest
from click.testing import CliRunner

from podfinalizer.cli import commands


@pytest.fixture
def explain():
    """`podfinalizer explain` in this process, which is quick."""

    def invoke(*args, **options):
        arguments = ["explain", *map(str, args)]
        return CliRunner().invoke(commands, arguments, catch_exceptions=False, **options)

    return invoke
