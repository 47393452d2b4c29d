"""`detector check`: find what would stop a run, before starting one."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from detector.cli import logs, options
from detector.cli.run import OPERATION
from detector.errors import DetectorError, UsageError
from detector.text import counted, listed, printable

if TYPE_CHECKING:
    from detector.config import Config
    from detector.delivery.receiver import Receiver


class Findings:
    """Prints a line for each trial, as it ends."""

    failures = 0

    def attempt(self, subject: str, trial: Callable[[], str]) -> bool:
        try:
            passed, found = True, trial()
        except DetectorError as error:
            passed, found = False, str(error)
        self.failures += not passed
        _say("ok" if passed else "FAILED", subject, found)
        return passed

    def warn(self, subject: str, warning: str | None) -> None:
        if warning:
            _say("warning", subject, warning)


def _say(outcome: str, subject: str, text: str) -> None:
    click.echo(logs.without_secrets(printable(f"{outcome:8}{subject}: {text}")))


@click.command(cls=options.Sectioned)
@click.argument("source", nargs=-1)
@click.option("--send-test", is_flag=True, help="Send a test incident to each receiver.")
@options.settings(*options.INPUT, *options.MODEL, *options.OUTPUT, *OPERATION, *options.LOG)
def check(send_test: bool, **flags: Any) -> None:
    """Validate the config, and try the brokers, topics, permissions and receivers.

    It takes the same arguments as `run`. It creates no topic, and leaves a running detector alone. It sends no
    message unless you say --send-test.
    """
    config = options.load(flags)
    from detector.config.kafka import is_kafka
    from detector.config.mqtt import is_mqtt
    from detector.delivery.receivers import receivers_of
    from detector.job import input_files
    from detector.monitor import address
    from detector.sinks.outputs import local_outputs
    from detector.sinks.overwrite import refuse_clashes

    paths = input_files(config) if config.source else []
    refuse_clashes(local_outputs(config), [*paths, *filter(None, [flags["config"]])], config.state)
    if config.metrics:
        address.parse(config.metrics)
    receivers = receivers_of(config)
    if send_test and not receivers:
        raise UsageError("--send-test needs a receiver: give --notify, --webhook or --alertmanager")
    findings = Findings()
    if any(map(is_kafka, (*config.source, *config.outputs().values()))):
        _check_kafka(config, findings)
    else:
        findings.attempt("config", lambda: "valid")
    if paths:
        findings.attempt("input", lambda: counted(len(paths), "file"))
    if from_mqtt := any(map(is_mqtt, config.source)):
        _check_mqtt(config, findings)
    if config.state:
        findings.attempt(f"state {config.state}", partial(_check_folder, config, bool(paths) or from_mqtt))
    for receiver in receivers:
        findings.attempt(receiver.name, partial(_check_receiver, receiver, send_test))
    if findings.failures:
        raise DetectorError(f"{counted(findings.failures, 'check')} failed")


def _check_kafka(config: "Config", findings: Findings) -> None:
    from detector.config.kafka import is_kafka
    from detector.kafka import check, topics, versions
    from detector.kafka.clients import connect
    from detector.kafka.source import require_attainable

    outputs = topics.outputs_of(config)
    sources = [topics.source_of(config)] if any(map(is_kafka, config.source)) else []
    if sources:
        require_attainable(config)
    findings.attempt("config", lambda: "valid")
    with ExitStack() as stack:
        clients, partitions = {}, 1
        for brokers in dict.fromkeys(address.brokers for address in (*sources, *outputs.values())):
            clients[brokers] = stack.enter_context(connect(brokers, config.kafka))
            findings.attempt(f"brokers {brokers}", lambda: f"{config.kafka.protocol} with {config.kafka.client}")
        for source in sources:
            if config.group and config.kafka.guarantee != "at-least-once":
                findings.warn(f"brokers {source.brokers}", versions.warning(source.brokers, config.kafka))
            partitions = check.check_source(clients[source.brokers], config, findings.attempt)
        for name, address in outputs.items():
            need = topics.Need(address.topics[0], partitions)
            trial = partial(check.check_need, clients[address.brokers], config, need, "WRITE")
            findings.attempt(f"{name} {need.name}", trial)


def _check_mqtt(config: "Config", findings: Findings) -> None:
    from detector.config.mqtt import parse_urls
    from detector.mqtt import visits
    from detector.mqtt.subscription import guarantee

    (broker, filters), connections = parse_urls(config.source), []
    with ExitStack() as stack:

        def subscribe() -> str:
            connections.append(stack.enter_context(visits.subscribed(config)))
            return f"subscribed to {listed(filters)} with {connections[0]}"

        if findings.attempt(f"broker {broker}", subscribe):
            findings.attempt("records", partial(visits.try_records, connections[0], config))
            findings.attempt("guarantee", partial(guarantee, config, connections[0]))


def _check_receiver(receiver: "Receiver", send_test: bool) -> str:
    from detector.delivery.receiver import trial_event

    if not send_test:
        return "the address is valid; --send-test tries it"
    receiver.test(trial_event(time.time()))
    return "took a test incident"


def _check_folder(config: "Config", may_be_empty: bool) -> str:
    from detector.kafka import seeding
    from detector.model.engine import Engine
    from detector.state import models
    from detector.state.directory import StateDirectory

    if may_be_empty and not StateDirectory(config.state or "").file.exists():
        return "a run will start it"
    engine = Engine(config.model)
    models.restore(engine, seeding.load(config.state or ""))
    return f"{counted(engine.census().keys, 'saved key')} fit the settings"
