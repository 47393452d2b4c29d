"""How each receiver is doing, for Prometheus."""

import time
from collections.abc import Callable, Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from detector.delivery.courier import Courier
from detector.delivery.receiver import by_incident, kind_of


def _oldest(courier: Courier) -> float:
    now = time.time()
    return now - min((letter.queued_at for queue in courier.queues() for letter in queue.waiting(1)), default=now)


def _unsent_alerts(courier: Courier) -> int:
    return sum(len(by_incident(queue.waiting())) for queue in courier.queues())


Table = dict[str, tuple[str, Callable[[Courier], float]]]
RECEIVERS: Table = {
    "receiver_up": ("1 if the last request succeeded.", lambda courier: courier.up),
    "receiver_failures_total": ("Requests that failed.", lambda courier: courier.failures),
    "outbox_events": ("Events that wait for the receiver.", Courier.backlog),
    "outbox_oldest_seconds": ("How long the oldest of them has waited.", _oldest),
    "outbox_delivered_total": ("Events that the receiver has taken.", lambda courier: courier.delivered),
    "outbox_dropped_total": ("Events that were dropped at max_backlog.", lambda courier: courier.dropped),
}
ALERTMANAGERS: Table = {
    "alertmanager_up": RECEIVERS["receiver_up"],
    "alertmanager_failures_total": RECEIVERS["receiver_failures_total"],
    "alertmanager_unsent_alerts": ("Alerts that wait to be sent.", _unsent_alerts),
}


class DeliveryMetrics(Collector):
    def __init__(self, couriers: Sequence[Courier]) -> None:
        self._couriers = {courier.name: courier for courier in couriers}

    def collect(self) -> Iterator[Metric]:
        yield from _families(RECEIVERS, "receiver", self._couriers)
        members = {
            name.partition(" ")[2]: each for name, each in self._couriers.items() if kind_of(name) == "alertmanager"
        }
        yield from _families(ALERTMANAGERS, "alertmanager", members)


def _families(table: Table, label: str, couriers: dict[str, Courier]) -> Iterator[Metric]:
    for name, (meaning, read) in table.items() if couriers else ():
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"detector_{name}", meaning, labels=[label])
        for value, courier in couriers.items():
            family.add_metric([value], read(courier))
        yield family
