"""Real processes, really killed. `make chaos` is the long form."""

import json
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from subprocess import PIPE

from tests.support.broker import free_port, running
from tests.support.command import COMMAND, wait_for
from tests.support.fleet import PATIENCE, at_once, storm
from tests.support.job import KEYS, Job, readings
from tests.support.receivers import hooked

IMPATIENT = [
    sys.executable,
    "-c",
    "from detector.cli import main; from detector.monitor import health; health.STALL_SECONDS = 2; main()",
]


def test_kills_scaling_a_freeze_and_a_broker_restart_change_no_output(broker, tmp_path):
    for counts in storm(broker, [("kafka-python", False), ("confluent", True)], 1, tmp_path, seed=1):
        assert counts["scores"] > 20_000
        assert counts["events"] > 200
        assert counts["rejects"] > 100


def passes(port, probe):
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/-/{probe}").close()
    except OSError:
        return False
    return True


@contextmanager
def ready(job, command=COMMAND, **settings):
    """The job as a process, and its metrics port."""
    port = free_port()
    arguments = job.arguments(metrics=f"127.0.0.1:{port}", **settings)
    with subprocess.Popen([*command, "run", *arguments], stdout=PIPE, stderr=PIPE, text=True) as process:
        try:
            wait_for(lambda: passes(port, "ready") or process.poll() is not None, PATIENCE)
            yield process, port
        finally:
            process.kill()


def test_a_blocked_output_holds_back_the_input_and_fails_the_health_check(each_job, broker):
    job, count = each_job, 8000 * len(KEYS)
    with ready(job, IMPATIENT, scores="-") as (process, port):
        wait_for(job.is_caught_up)
        job.send(readings(range(8000)))
        wait_for(lambda: not passes(port, "healthy"))
        assert sum(broker.committed(job.group, job.topic).values()) < 1000  # at most what fits in the pipe
        lines = [json.loads(process.stdout.readline()) for _ in range(count)]
        assert len({(line["partition"], line["offset"]) for line in lines}) == count
        wait_for(lambda: passes(port, "healthy"))
        process.terminate()
        assert process.wait(PATIENCE) == 0
    assert job.is_caught_up()
    assert all(manifest.saved == manifest.next for manifest in job.manifests())


def test_every_wait_for_the_brokers_is_healthy_but_not_ready(broker):
    with ExitStack() as stack:
        other, jobs = stack.enter_context(running()), []
        for library in ("kafka-python", "confluent"):
            grouped, alone, outside = Job(broker, None, library), Job(broker, None, library), Job(other, None, library)
            alone.settings["group"] = None
            outside.settings["scores"] = broker.url(f"{outside.group}-scores")
            jobs += [grouped, alone, outside]
        ports = [port for _, port in at_once(jobs, lambda job: stack.enter_context(ready(job, IMPATIENT)))]

        def scored(job):
            return len({record.json["time"] for record in broker.read(f"{job.group}-scores")})

        def all_are_unready():
            time.sleep(0.2)
            assert [passes(port, "healthy") for port in ports] == [True] * len(ports)
            return not any(passes(port, "ready") for port in ports)

        for job in jobs:
            job.send(readings(range(5)))
        wait_for(lambda: all(scored(job) == 5 for job in jobs))
        broker.process.send_signal(signal.SIGSTOP)
        try:
            for job in jobs[2::3]:
                job.send(readings(range(5, 10)))
            wait_for(all_are_unready)
        finally:
            broker.process.send_signal(signal.SIGCONT)
        wait_for(lambda: all(passes(port, "ready") for port in ports), PATIENCE)
        wait_for(lambda: all(scored(job) >= 10 for job in jobs[2::3]))
        assert [scored(job) for job in jobs] == [5, 5, 10] * 2


def test_a_stop_is_bounded_when_the_broker_hangs(job, broker):
    job.send(readings(range(5)))
    with ready(job, kafka_drain_timeout=1, kafka_timeout=100) as (process, _):
        wait_for(job.is_caught_up, PATIENCE)
        broker.process.send_signal(signal.SIGSTOP)
        try:
            process.terminate()
            assert "could not finish within kafka.drain_timeout" in process.communicate(timeout=30)[1]
        finally:
            broker.process.send_signal(signal.SIGCONT)
    assert process.returncode == 1


def test_a_second_process_with_the_same_instance_name_ends_the_first(each_job):
    each_job.send(readings(range(5)))
    with ready(each_job, kafka_instance="one") as (first, _):
        wait_for(each_job.is_caught_up, PATIENCE)
        with each_job.running(kafka_instance="one") as until:
            each_job.send(readings(range(5, 40)))
            until(lambda: first.poll() is not None and each_job.is_caught_up())
        assert "each needs its own kafka.instance" in first.communicate()[1]
    assert len(each_job.lines("scores")) == 160


def test_events_that_wait_for_a_receiver_move_with_their_partition(each_job, broker):
    """First to a member that joins, and then from one that is killed."""
    job = each_job
    job.settings |= {"kafka.session_timeout": 3, "kafka.timeout": 8}

    def send(ticks, fault):
        for number in range(2):
            job.send((key, record, number) for key, record in readings(ticks, [f"pump-{number}"], fault))
        wait_for(job.is_caught_up, PATIENCE)

    def senders(status):
        taken = [(json.loads(request.body), request.path) for request in hook.taken()]
        return {event["partition"]: path for event, path in taken if event["status"] == status}

    with hooked() as hook, ready(job, webhook=f"{hook.url}/first") as (first, _):
        hook.status = 503
        send(range(80), fault=range(60, 80))
        wait_for(lambda: hook.requests)
        with ready(job, webhook=f"{hook.url}/second"):
            wait_for(lambda: broker.members(job.group) == 2, PATIENCE)
            send(range(80, 82), fault=range(80, 82))  # both have taken up their partitions
            hook.status = 200
            wait_for(lambda: len(senders("firing")) == 2, PATIENCE)
            assert set(senders("firing").values()) == {"/first", "/second"}
            hook.status = 503
            send(range(82, 200), fault=())
            first.kill()
            first.wait()
            hook.status = 200
            wait_for(lambda: senders("resolved") == {0: "/second", 1: "/second"}, PATIENCE)
    for number in range(2):
        bodies = dict.fromkeys(request.body for request in hook.taken())  # a repeat has the same bytes
        events = [event for event in map(json.loads, bodies) if event["partition"] == number]
        assert events == job.lines("events", f"pump-{number}")
