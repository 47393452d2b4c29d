import pytest

from tests.support.job import Job, compile_now


@pytest.fixture(scope="session", autouse=True)
def compiled():
    compile_now()


@pytest.fixture(params=["kafka-python", "confluent"])
def library(request):
    """Each client library in turn."""
    return request.param


@pytest.fixture
def job(broker, cli):
    """A job on a fresh topic of two partitions, with the default client."""
    return Job(broker, cli)


@pytest.fixture
def each_job(broker, cli, library):
    """The same, with each client in turn."""
    return Job(broker, cli, library)
