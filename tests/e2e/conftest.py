import network
import pytest


@pytest.fixture(autouse=True)
def _own_network():
    with network.loopback_only():
        yield
