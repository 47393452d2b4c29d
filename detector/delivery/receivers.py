"""The receivers that a config names. A kind's library is loaded only if it is used."""

from collections.abc import Callable

from detector.config import Config
from detector.delivery.receiver import Receiver, number_alike


def receivers_of(config: Config, paging: Callable[[], set[str]] = set) -> list[Receiver]:
    """Raises UsageError for a wrong address. `paging` gives the open incidents that are not withheld."""
    receivers: list[Receiver] = []
    if config.alertmanager:
        from detector.delivery.alertmanager import Alertmanager, refuse_split_logins

        refuse_split_logins(config.alertmanager)
        members = [Alertmanager(url, config.group, paging) for url in config.alertmanager]
        receivers += {member.name: member for member in members}.values()
    if config.notify:
        from detector.delivery.notify import Notifier

        receivers += [Notifier(url, number) for number, url in enumerate(dict.fromkeys(config.notify), 1)]
    if config.webhook:
        from detector.delivery.webhook import Webhook, signing_keys

        keys = signing_keys(config.webhook_secret)
        receivers += [Webhook(url, keys) for url in dict.fromkeys(config.webhook)]
    number_alike(receivers)
    return receivers
