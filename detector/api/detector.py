"""The detector as a Python object."""

import os
from typing import Any, NoReturn, Self

import msgspec

from detector.api import files
from detector.api.labels import is_local, own_time, read_key, read_time
from detector.api.learned import Learned
from detector.api.session import Session, error_for
from detector.api.settings import settings_from, unmatched
from detector.api.steering import Steering
from detector.api.table import Table
from detector.api.values import Names, positions, read_record
from detector.api.verdicts import Verdict, Verdicts
from detector.api.warn import warn
from detector.errors import UsageError
from detector.fit.findings import Fit, Tally
from detector.fit.replacing import replace_keys
from detector.model import results
from detector.model.engine import moments
from detector.model.rows import NO_TIME, Floats, Ints
from detector.model.settings import ModelSettings, Profile
from detector.state.models import saved_settings


class Detector(Steering):
    """One model for each key. Every record is scored against the earlier ones, and then learned.

    The keywords are the model's settings, as in the config file: `warmup`, `alpha`, `project`, `seed` and the rest.
    A detector is for one thread at a time.

    >>> import numpy as np
    >>> flow = np.random.default_rng(0).normal(32, 1, 500)
    >>> current = flow / 25 + np.random.default_rng(1).normal(0, 0.01, 500)
    >>> model = Detector(profile="textbook", warmup=100)
    >>> for a, b in zip(flow, current):
    ...     verdict = model.update({"flow": a, "current": b})
    >>> model.score({"flow": 33.0, "current": 1.32}).alarm
    False
    >>> model.score({"flow": 33.0, "current": 1.24}).alarm  # each is ordinary, but not the two together
    True
    """

    fitted: Fit | None = None
    """What the latest `fit` learned, how well it predicts each sensor, and the pages to expect. It is not saved."""

    def __init__(self, profile: Profile = "sensors", **settings: Any) -> None:
        self._session = Session(settings_from(ModelSettings(), {"profile": profile, **settings}))

    def update(self, record: Any, key: str | int = "", time: Any = None) -> Verdict:
        """Score a dict or a vector, then learn it. None and NaN are missing values."""
        return self._judge(record, key, time, learn=True)

    def score(self, record: Any, key: str | int = "", time: Any = None) -> Verdict:
        """The verdict that `update` would give, without events. Nothing changes."""
        return self._judge(record, key, time, learn=False)

    def update_many(self, rows: Any, keys: Any = None, time: Any = None, *, expected: bool = False) -> Verdicts:
        """`update` for each row of an array, a data frame or a list of dicts, with the same results.

        `keys` is one key or one for each row. `time` is one for each row, or the name of a column; by default it is a
        frame's DatetimeIndex. A row that `update` would refuse is listed in `rejects`, with a warning. If that is every
        row, it is an error. With `expected`, the verdicts also say what each reading should have been.
        """
        return self._judge_many(self._table(rows, keys, time, learn=True), True, expected)

    def score_many(self, rows: Any, keys: Any = None, time: Any = None, *, expected: bool = False) -> Verdicts:
        """`score` for each row: each is judged against the model as it is now. Nothing changes."""
        return self._judge_many(self._table(rows, keys, time, learn=False), False, expected)

    def fit(self, rows: Any, keys: Any = None, time: Any = None, *, exclude: Any = None, fleet: bool = False) -> Self:
        """Learn each key in this history afresh, with no incident, as `detector fit` does. See `fitted`.

        The rows are learned oldest first. `exclude` is true for those to leave out. With `fleet`, every new key will
        start from one model of all these keys.
        """
        table, old = self._table(rows, keys, time, learn=True), self._session
        if not len(table.values):
            raise UsageError("there are no rows to fit")
        new = Session(msgspec.structs.replace(old.engine.settings, evict_after=None))
        new.offset = old.offset
        table.place_times(new.autumn, new.engine.settings.timezone, learn=True, any_order=True)
        left_out = None if exclude is None else table.mask(exclude, "exclude")
        if (order := table.oldest_first()) is not None:
            table, left_out = table.take(order), None if left_out is None else left_out[order]
        batch, tally = new.rows_of(table), Tally()
        batch.off = left_out
        if batch.off is not None and batch.off.all():
            raise UsageError("exclude leaves out every row")
        new.engine.begin_fit(fleet)
        out = new.many(batch)
        if len(out.refusals) == len(batch):
            raise error_for(out.refusals[0])
        _warn_of_refusals(out, order)
        tally.add(batch, out, batch.off)
        self.fitted = tally.close(new.engine, fleet)
        engine, events = replace_keys(old.engine, new.engine)
        engine.settings = old.engine.settings
        engine.pending += events
        old.use(engine)
        old.offset, old.columns = new.offset, old.columns | new.columns
        old.autumn.passages = {
            key: each for key, each in old.autumn.passages.items() if key not in table.distinct
        } | new.autumn.passages
        return self

    def _table(self, rows: Any, keys: Any, time: Any, learn: bool) -> Table:
        table = Table.read(rows, keys, time, self._session.engine.settings.timezone)
        if learn and len(table.values):
            self._check_settings(table.names, timed=table.time is not None)
        return table

    def _judge_many(self, table: Table, learn: bool, expected: bool) -> Verdicts:
        rows = self._session.rows_of(table, learn)  # first, so that rows of the wrong width change nothing
        table.place_times(self._session.autumn, self._session.engine.settings.timezone, learn)
        rows.time = table.time
        out = self._session.many(rows, learn, expected)
        if out.refusals and len(out.refusals) == len(rows):
            self._refuse(out)
        _warn_of_refusals(out)
        rejects = {refusal.row: refusal.reason for refusal in out.refusals}
        names = rows.layouts[0] if len(rows.layouts) == 1 else positions(table.values.shape[1])
        expectations = None if out.expected is None else out.expected.reshape(table.values.shape)
        figures = out.score, out.distance, out.p_value, out.alarm
        return Verdicts(*figures, out.events, rejects, out.blame, out.state, table.origin, names, expectations)

    def _check_settings(self, names: Names | None, timed: bool) -> None:
        """Settings that these records would turn off in silence."""
        settings = self._session.engine.settings
        if not timed and (settings.min_duration or any(limit.duration for limit in settings.limits)):
            setting = "min_duration" if settings.min_duration else "a limit's `for`"
            raise UsageError(f"{setting} is measured in the records' time: pass time=, or a frame with a DatetimeIndex")
        if names and not self._session.offset:
            for problem in unmatched(settings, names):
                warn(problem)

    def _judge(self, record: Any, key: str | int, time: Any, learn: bool) -> Verdict:
        names, values = read_record(record)
        if time is None and type(record) is not dict:
            time = own_time(record)
        settings = self._session.engine.settings
        moment = NO_TIME if time is None else read_time(time, settings.timezone)
        if learn and (settings.min_duration or settings.limits or settings.inputs):
            self._check_settings(names, timed=time is not None)
        key = key if type(key) is str else read_key(key)
        if settings.timezone and is_local(time):
            names = self._session.names_for(key, len(values)) if names is None else names  # a wrong width raises
            moment = self._session.autumn.place(moment, key, settings.timezone, learn)
        out = self._session.one(names, values, key, moment, learn, blame=True)
        if out.refusals:
            self._refuse(out)
        score = out.score.item()
        if score != score:
            return Verdict(None, None, None, False, [], out.events)
        blamed = out.blame.get(0, [])
        return Verdict(score, out.distance.item(), out.p_value.item(), out.alarm.item(), blamed, out.events)

    def _refuse(self, out: results.Verdicts) -> NoReturn:
        self._session.engine.pending += out.events  # they come with the next record
        raise error_for(out.refusals[0])

    def keys(self) -> list[str]:
        """The keys that have a model, sorted."""
        return [key for key in self._session.engine.keys() if key in self]  # noqa: SIM118

    def __contains__(self, key: str | int) -> bool:
        return self._session.block(read_key(key)) is not None

    def __getitem__(self, key: str | int) -> Learned:
        """What this key has learned so far."""
        block = self._session.block(read_key(key))
        if block is None:
            raise KeyError(key)
        return Learned(block, self._session.sensors(read_key(key)), self._session.engine.settings)

    __iter__ = None  # or Python would try the keys 0, 1, 2, …

    @property
    def _default(self) -> Learned:
        if "" not in self:
            raise UsageError("no record without a key has been learned; for a key's model, use model[key]")
        return self[""]

    @property
    def sensors(self) -> Names:
        """Of the default key, like `mean`, `covariance`, `distance` and `whiten`. See `Learned`."""
        return self._session.sensors("")

    @property
    def mean(self) -> Floats:
        return self._default.mean

    @property
    def covariance(self) -> Floats:
        return self._default.covariance

    def distance(self, x: Any, y: Any) -> Any:
        return self._default.distance(x, y)

    def whiten(self, records: Any) -> Floats:
        return self._default.whiten(records)

    def merge(self, other: "Detector") -> Self:
        """A new detector with this one's settings, as if it had learned the records of both. For `textbook` only."""
        sessions = self._session, other._session
        for session in sessions:
            if (profile := session.engine.settings.profile) != "textbook":
                raise UsageError(f"only textbook models can be merged: what {profile} learns depends on the order")
        merged = Session(self._session.engine.settings)
        for session in sessions:
            moments.merge(merged.engine, session.engine)
            merged.offset += session.offset
            merged.columns = session.columns | merged.columns
        return self._around(merged)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replace a file in one step. Given a folder, or a path that ends in /, save for `detector run --state`."""
        files.write(path, self._session.entries())

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """From a saved file or a `--state` folder. Keywords replace the saved settings, but for those of its shape."""
        entries = files.read(path)
        return cls._around(Session(settings_from(saved_settings(entries), settings), entries))

    @classmethod
    def _around(cls, session: Session) -> Self:
        detector = cls.__new__(cls)
        detector._session = session
        return detector

    def __repr__(self) -> str:
        settings, usual = msgspec.structs.asdict(self._session.engine.settings), ModelSettings()
        changed = (f"{name}={value!r}" for name, value in settings.items() if value != getattr(usual, name))
        return f"Detector({', '.join(changed)})"


def _warn_of_refusals(out: results.Verdicts, order: Ints | None = None) -> None:
    """`order` has each row's place among those that the caller gave."""
    if out.refusals:
        first, count = out.refusals[0], f"{len(out.refusals)} of {len(out.state)} rows"
        warn(f"{count} were refused, first row {first.row if order is None else order[first.row]}: {first.reason}")
