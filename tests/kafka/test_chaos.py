"""Real processes, really killed. `make chaos` is the long form."""

import signal
import subprocess
import urllib.error
import urllib.request

from tests.support.broker import free_port
from tests.support.command import COMMAND, wait_for
from tests.support.fleet import storm
from tests.support.job import readings


def test_kills_scaling_a_freeze_and_a_broker_restart_change_no_output(broker, tmp_path):
    for counts in storm(broker, [("kafka-python", False), ("confluent", True)], 2, tmp_path):
        assert counts["scores"] > 20_000
        assert counts["events"] > 200
        assert counts["rejects"] > 100


def is_ready(port):
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/-/ready").close()
    except urllib.error.URLError:
        return False
    return True


def start(job, **settings):
    port = free_port()
    arguments = job.arguments(metrics=f"127.0.0.1:{port}", **settings)
    process = subprocess.Popen([*COMMAND, "run", *arguments], stderr=subprocess.PIPE, text=True)
    wait_for(lambda: is_ready(port) or process.poll() is not None)
    return process


def test_a_stop_is_bounded_when_the_broker_hangs(job, broker):
    job.send(readings(range(5)))
    process = start(job, kafka_drain_timeout=1, kafka_timeout=100)
    try:
        wait_for(job.is_caught_up)
        broker.process.send_signal(signal.SIGSTOP)
        process.terminate()
        assert "could not finish within kafka.drain_timeout" in process.communicate(timeout=30)[1]
        assert process.returncode == 1
    finally:
        broker.process.send_signal(signal.SIGCONT)
        process.kill()


def test_a_second_process_with_the_same_instance_name_ends_the_first(each_job):
    first = start(each_job, kafka_instance="one")
    try:
        each_job.send(readings(range(5)))
        wait_for(each_job.is_caught_up)
        with each_job.running(kafka_instance="one") as until:
            each_job.send(readings(range(5, 40)))
            until(lambda: first.poll() is not None and each_job.is_caught_up())
        assert "each needs its own kafka.instance" in first.communicate()[1]
        assert len(each_job.lines("scores")) == 160
    finally:
        first.kill()
