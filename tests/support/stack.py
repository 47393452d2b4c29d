"""The services of the Compose file, as processes on loopback."""

import subprocess
from contextlib import contextmanager

import yaml

from tests.support.servers import DEPLOY
from tests.support.topics import fresh

SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


def localised(broker):
    """The detector's environment and the simulator's arguments, aimed at this broker under fresh names."""
    name = broker.topic(3, fresh("plant"))

    def aim(text):
        return text.replace("plant", name).replace("kafka:19092", broker.address)

    environment = {key: aim(value) for key, value in SERVICES["detector"]["environment"].items()}
    return name, environment, list(map(aim, SERVICES["simulator"]["command"]))


@contextmanager
def started(command, **options):
    """A process that is killed at the end if it still runs."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
