"""A fit from end to end: learn the files, and save the models in a state folder."""

import logging
import threading
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from detector import pipeline
from detector.config import Config
from detector.decode import decoder
from detector.errors import DetectorError
from detector.fit.exclusion import Exclusion
from detector.fit.feed import FitFeed
from detector.fit.findings import Fit, Tally
from detector.fit.replacing import replace_keys
from detector.model.engine import Engine
from detector.monitor.progress import progress_bar
from detector.records import Output
from detector.sinks.summary import Summary
from detector.state import models
from detector.state.directory import FolderLedger, StateDirectory
from detector.text import counted, listed

log = logging.getLogger(__name__)


class Counting:
    """The sink that feeds a tally."""

    def __init__(self, feed: FitFeed) -> None:
        self.tally, self._decoder = Tally(), feed.decoder

    def write(self, output: Output) -> None:
        if output.rows is not None and output.verdicts is not None:
            self.tally.add(output.rows, output.verdicts, self._decoder.excluded)


def run(paths: Sequence[str], config: Config, folder: str, exclude: str | None, fleet: bool) -> Fit:
    """The folder changes in one step at the end, or not at all."""
    exclusion = Exclusion(exclude, config.inputs) if exclude else None
    config = replace(config, model=replace(config.model, evict_after=None))  # a machine that is idle is still fitted
    directory, feed = StateDirectory(folder), FitFeed(paths, config, exclusion)
    engine, summary, counting = feed.stream.engine, Summary(), Counting(feed)
    with directory.lock():
        earlier, ledger = directory.open()
        engine.begin_fit(fleet)
        with progress_bar(feed) as bar:
            pipeline.run(feed, [feed, counting, summary, *bar], threading.Event())
        if not summary.rows:
            cause = f"; the first reject was {summary.first_reject}" if summary.first_reject else ""
            raise DetectorError(f"no record was usable{cause}")
        if exclusion:
            exclusion.check(engine.keys())
        fit = counting.tally.close(engine, fleet)
        if fit.excluded == fit.records:
            raise DetectorError(f"nothing was learned: {exclude} leaves out every record")
        _save(directory, earlier, ledger, feed)
    if summary.rejects:
        log.warning("%s rejected", counted(summary.rejects.total(), "record"))
    return fit


def _save(directory: StateDirectory, earlier: Mapping[str, bytes], ledger: FolderLedger, feed: FitFeed) -> None:
    """What waits for a receiver, and what the folder knows of its outputs, is kept."""
    fitted, read = feed.stream.engine, feed.ledger
    models.restore(old := Engine(models.saved_settings(earlier)), earlier)
    engine, events = replace_keys(old, fitted)
    if replaced := [key for key in fitted.keys() if models.KEY + key in earlier]:  # noqa: SIM118
        log.info("replacing the earlier models of %s", listed(replaced))
    keys, decoded = set(fitted.keys()), feed.decoder.snapshot()
    others = {name: entry for name, entry in models.without_models(earlier).items() if _decoded_key(name) not in keys}
    if engine is not fitted and decoder.ENTRY in others:  # the kept keys' records are read as before
        decoded.pop(decoder.ENTRY, None)
    ledger.unsent += events
    ledger.inputs = read.inputs if engine is fitted else ledger.inputs + read.inputs
    ledger.waiting |= read.waiting
    ledger.keyed_by, ledger.mode, ledger.pivot, ledger.counters = read.keyed_by, read.mode, read.pivot, read.counters
    directory.save({**others, **decoded, **models.entries_of(engine)}, ledger)


def _decoded_key(name: str) -> str | None:
    """The key of one of the decoder's entries.

    >>> _decoded_key("decoder/counters/plant/pump"), _decoded_key("decoder"), _decoded_key("key/plant/pump")
    ('plant/pump', None, None)
    """
    parts = name.split("/", 2)
    return parts[2] if parts[0] == decoder.ENTRY and len(parts) == 3 else None
