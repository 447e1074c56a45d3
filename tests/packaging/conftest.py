import pytest

from podfinalizer.sandbox.control_plane import ControlPlane


@pytest.fixture(scope="package")
def plane():
    """One of their own, since what these tests install acts on all namespaces."""
    with ControlPlane() as plane:
        yield plane
