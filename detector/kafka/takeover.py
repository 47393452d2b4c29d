"""Taking up partitions: where each one starts, with which models, and what to do if something is gone."""

import logging
from collections.abc import Collection, Mapping

from detector.config import Config
from detector.errors import DetectorError
from detector.kafka.archive import Archive
from detector.kafka.manifest import Manifest
from detector.kafka.marks import mark_of
from detector.kafka.partition import Partition, setup_for
from detector.kafka.port import Commit, Place
from detector.kafka.ranges import Scanner
from detector.kafka.restore import read_state, restore
from detector.kafka.seeding import seed
from detector.kafka.topics import commands_place, state_topic

log = logging.getLogger(__name__)


class Takeover:
    """`counts` has the number of partitions of each input topic."""

    def __init__(self, scanner: Scanner, config: Config, counts: Mapping[str, int]) -> None:
        self._scanner, self._config, self._counts = scanner, config, counts
        self._group = config.group or ""

    def lose(self, what: str, remedy: str = "to go on without them") -> None:
        if self._config.kafka.on_data_loss == "stop":
            raise DetectorError(f"{what}; {remedy}, set kafka.on_data_loss: continue")
        log.warning("%s; going on, as kafka.on_data_loss says", what)

    def start(self, places: Collection[Place], earliest: bool = False) -> dict[Place, Partition]:
        """New streams, by default at the place that `--from` names."""
        earliest = earliest or self._config.start == "earliest"
        starts = self._scanner.client.offsets(places, "first" if earliest else "stable")
        partitions = {place: self._new(place, starts[place]) for place in sorted(places)}
        if self._config.state and partitions:
            seed(self._scanner, self._config, self._counts, partitions)
        return partitions

    def resume(
        self, places: Collection[Place], committed: Mapping[Place, Commit], fenced: bool, is_latest: bool
    ) -> list[Archive]:
        """The group's streams, under today's settings. Unless writes are `fenced`, each is saved afresh at once.

        `is_latest`: the `committed` offsets are in no doubt.
        """
        saved = dict(sorted(read_state(self._scanner, self._group, places, committed, is_latest).items()))
        for place, state in saved.items():
            self._check(place, state.manifest, committed.get(place))
        restored = restore(self._scanner, self._config, saved, self.lose)
        partitions = {place: self._under_todays_settings(old) for place, old in restored.items()}
        partitions |= self.start(saved.keys() - restored.keys())
        commands = commands_place(self._group)
        first_command = self._scanner.client.offsets([commands], "stable")[commands]
        for place, partition in partitions.items():
            manifest = saved[place].manifest
            partition.outbox.restore(saved[place].outbox)
            partition.next = _position(partition, manifest, committed.get(place))
            partition.commands = min(manifest.commands, first_command) if manifest else first_command
        self.keep_in_range(partitions.values())
        archives = [Archive(partitions[place], self._counts, self._scanner.clock()) for place in saved]
        for archive, (place, state) in zip(archives, saved.items(), strict=True):
            archive.committed, archive.garbage = committed.get(place), list(state.chunks)
            archive.floor, archive.state_end = state.floor, state.end
            if manifest := state.manifest:
                same = archive.partition is restored.get(place) and archive.partition.span.records == manifest.records
                archive.resume(manifest, state.chunks, fenced and same and archive.partition.next == manifest.next)
        return archives

    def keep_in_range(self, partitions: Collection[Partition]) -> None:
        """Never skip records silently."""
        extents = self._scanner.extents([partition.place for partition in partitions])
        for partition in partitions:
            place, extent = partition.place, extents[partition.place]
            if partition.next < extent.start:
                self.lose(f"offsets {partition.next} to {extent.start - 1} of {place} were removed before being read")
            elif partition.next > extent.stop:
                what = f"{place} ends at offset {extent.stop} but was read to {partition.next}, so it was cut or remade"
                self.lose(what, "to read it from its start")
            else:
                continue
            partition.next = extent.start

    def _check(self, place: Place, manifest: Manifest | None, commit: Commit | None) -> None:
        count = self._counts[place.topic]
        if manifest is None and mark_of(commit):
            self.lose(f"the group has read {place}, but its models are not in {state_topic(self._group)}")
        if manifest and manifest.partitions != count:
            what = (
                f"{place.topic} went from {manifest.partitions} to {count} partitions, so keys have left their models"
            )
            self.lose(what, "start a new --group or, to let the keys that moved warm up again")

    def _new(self, place: Place, offset: int) -> Partition:
        return Partition(place, setup_for(self._config, place.topic, len(self._counts) > 1), self._group, offset)

    def _under_todays_settings(self, old: Partition) -> Partition:
        """`restore` refuses, with the remedy, settings that the models do not fit."""
        if old.setup == setup_for(self._config, old.place.topic, len(self._counts) > 1):
            return old
        new = self._new(old.place, old.next)
        new.restore({name: entry for name, entry in old.snapshot().items() if entry is not None})
        return new


def _position(partition: Partition, manifest: Manifest | None, commit: Commit | None) -> int:
    """The manifest knows best, unless someone has set the group's offset by hand."""
    if manifest is None:
        return commit.offset if commit else partition.next
    if commit is None or mark_of(commit) or commit.offset == manifest.next:
        return manifest.next
    place = partition.place
    log.warning("the offset of %s was moved from %d to %d; its models are kept", place, manifest.next, commit.offset)
    return commit.offset
