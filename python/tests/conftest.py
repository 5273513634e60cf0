import os

import pytest

from support import ROOT, Cluster

# For service="local", wherever a test has its folder.
os.environ["TENSORFEED_PACKAGE"] = str(ROOT)


@pytest.fixture(scope="session")
def cluster():
    """For tests that do it no harm."""
    shared = Cluster()
    yield shared
    shared.stop()


@pytest.fixture(scope="session")
def service(cluster):
    return cluster.target


@pytest.fixture
def start_cluster():
    clusters = []
    yield lambda *args, **options: clusters.append(Cluster(*args, **options)) or clusters[-1]
    for started in clusters:
        started.stop()
