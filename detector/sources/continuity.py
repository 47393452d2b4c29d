"""Refuses a run whose flags would show the saved models something else than they learned, as when one is forgotten.

Such a run would use up its files and page falsely. A flag may change as long as the records still meet their models.
"""

from collections.abc import Mapping

from detector.decode.names import Patterns
from detector.decode.settings import InputSettings
from detector.errors import UsageError
from detector.model.engine import Engine
from detector.model.rows import Rows
from detector.model.settings import ModelSettings
from detector.state import models
from detector.state.directory import FolderLedger
from detector.text import listed

NO_KEY = "no --key"


def require_inputs(entries: Mapping[str, bytes], settings: ModelSettings, folder: str) -> None:
    """Models that have learned the weather as an input would blame it, were it no longer one."""
    if not settings.inputs and (inputs := models.saved_settings(entries).inputs):
        raise UsageError(
            f"the state in {folder} was made with --inputs {','.join(inputs)}, and this run has none. "
            "Give the same flags as before; or, to do without inputs, fit again or name another folder"
        )


class Continuity:
    """Make it before the engine has seen a row of this run, and call `check` with the first that it takes."""

    def __init__(self, ledger: FolderLedger, inputs: InputSettings, engine: Engine, folder: str) -> None:
        self._ledger, self._inputs, self._folder = ledger, inputs, folder
        self._keyed_by = "--key-by-file" if inputs.key_by_file else f"--key {inputs.key}" if inputs.key else NO_KEY
        self._no_longer_counted = [name for name in ledger.counters if name not in inputs.counters]
        self._no_longer_pivoted = bool(ledger.pivot) and not inputs.narrow
        sensors_matter = self._no_longer_counted or self._no_longer_pivoted
        self._keys = set(engine.keys("*")) if sensors_matter or ledger.keyed_by != self._keyed_by else set()
        keys = self._keys if sensors_matter else ()
        self._sensors = {name for key in keys for name in engine.sensors(key, awaited=False)}
        if ledger.mode and inputs.mode is None:
            raise self._refusal(f"--mode {ledger.mode}", "none", 'to do without modes from now on, say --mode ""')

    def check(self, rows: Rows) -> None:
        """Raise UsageError, or enter this run's flags in the ledger."""
        ledger, inputs = self._ledger, self._inputs
        was_told = ledger.keyed_by is not None or rows.keys is None  # models saved from Python have no flags
        if ledger.keyed_by != self._keyed_by and was_told and self._keys and self._keys.isdisjoint(rows.keys or [""]):
            earlier = ledger.keyed_by or f"the keys {listed(sorted(self._keys))}"
            raise self._refusal(earlier, f"{self._keyed_by}, so its records belong to none of the saved keys")
        names = {name for layout in rows.layouts for name in layout} & self._sensors
        if self._no_longer_pivoted and self._sensors and not names:
            raise self._refusal(f"--pivot {','.join(ledger.pivot)}", "none, so its records have none of the sensors")
        were, are = Patterns(self._no_longer_counted).among(names), Patterns(inputs.counters).among(names)
        if raw := sorted(name for name in names if name in were and name not in are):
            raise self._refusal(
                f"--counters {','.join(ledger.counters)}",
                f"{listed(raw)} as plain readings",
                "to learn one anew, use `detector reset '*' --sensor NAME`",
            )
        ledger.keyed_by, ledger.mode = self._keyed_by, inputs.mode
        ledger.pivot, ledger.counters = inputs.pivot, inputs.counters

    def _refusal(self, earlier: str, now: str, otherwise: str = "to start afresh, name another folder") -> UsageError:
        return UsageError(
            f"the state in {self._folder} was made with {earlier}, and this run has {now}. "
            f"Give the same flags as before; or, {otherwise}"
        )
