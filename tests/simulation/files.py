"""A logger, logrotate, cron and a careless operator around a state folder, in a seeded order.

Whatever they do, each record is judged once, as in one undisturbed run, and no line of output is lost.

    python -m tests.simulation.files FIRST_SEED LAST_SEED
"""

import gzip
import itertools
import json
import logging
import os
import random
import re
import shutil
import sys
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack, chdir, suppress
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

from detector import config, job
from detector.errors import DetectorError
from detector.sinks.lines import LineSink
from detector.sources import files, lines, saved_feed

OUTPUTS = ("scores", "events", "rejects")
EARLIER = {
    "scores": b'{"offset":0,"key":"a","score":1,"p_value":1}\n',
    "rejects": b'{"offset":0,"cause":"shape","reason":"","record":""}\n',
}
STATE = Path("models/state")
SLIPS = [{"key": None}, {"key": "nosuch"}, {"time": "nosuch"}, {"format": "influx"}, {"encoding": "utf-32"}]
SLIPS += [{"max_record_bytes": 9}, {"scores": "events", "events": "scores"}, {"scores": "data.csv"}]


class Crash(BaseException):
    """No handler in the product catches it."""


class Site:
    """Works in the current folder. `done` counts what has happened."""

    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        self.style, self.is_timed = chance.choice(["csv", "jsonl", "json"]), chance.random() < 0.7
        self.live = Path(f"in/pump.{self.style}")
        self.records, self.first, self.short = [], 0, 0
        """The live file has the records from `first`, less the last `short` bytes."""
        self.done, self.fuse, self.backup = Counter(), None, None
        self.early = random.Random(f"early {seed}")
        """Decides what is rotated after a run has opened its outputs, and before its first line."""
        self.earlier = {name: line for name, line in EARLIER.items() if self.early.random() < 0.5}
        self.numbers, self.cut_short = itertools.count(), set()
        """Broken rows of CSV as they stood half written. Being like no other row, they may be taken as whole."""
        self.slipped, self.stranded = [], []
        """The rejects that slips wrote since the last right run, and those rotated away before one withdrew them."""
        self.flags = {"source": "in", "key": "pump", "warmup": 20, "no_data_after": 0}
        os.makedirs("0/in")
        os.chdir("0")
        Path("data.csv").write_text("flow\n1\n")
        for name, line in self.earlier.items():
            Path(name).write_bytes(line)

    def live_out(self, turns=25):
        self.write()
        self.run()
        acts = [self.write] * 5 + [self.run, self.crash] * 3 + [self.rotate_input, self.rotate_output] * 2
        acts += [self.slip] * 2 + [self.pack_old_input, self.delete_old_input, self.move, self.back_up, self.restore]
        for _ in range(turns):
            (act := self.random.choice(acts))()
            self.done[act.__name__] += 1
        self.finish_line()
        self.run()
        return self

    # The logger

    def write(self):
        chance = self.random
        for number in range(len(self.records), len(self.records) + chance.randint(6, 40)):
            record = {"time": 1_700_000_000 + number} if self.is_timed else {}
            record |= {
                "pump": "ab"[number % 2],
                "flow": chance.gauss(50, 1) + 30 * (number % 200 in range(100, 140, 2)),
            }
            record["heat"] = chance.gauss(50, 1)
            self.records.append(number if number % 23 == 22 else record)
        self.short = chance.choice([0, chance.randint(1, 12)])
        self.save_live()

    def finish_line(self):
        self.short = 0
        self.save_live()

    def save_live(self):
        text = self.spelled(self.records[self.first :], self.style)
        self.live.write_bytes(text := text[: len(text) - self.short])
        if self.style == "csv" and self.short > 1 and isinstance(self.records[-1], int):
            self.cut_short.add(text.splitlines()[-1].decode())

    def spelled(self, records, style):
        """A number stands for a broken record."""
        if style == "csv":
            rows = [["time"] * self.is_timed + ["pump", "flow", "heat"]]
            rows += [["broken", *[each] * 4, 0.5] if isinstance(each, int) else each.values() for each in records]
            cells = ([f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows)
            return "".join(",".join(row) + "\n" for row in cells).encode()
        items = [json.dumps({"broken": each} if isinstance(each, int) else each) for each in records]
        return ("[" + ",\n".join(items) + "]\n" if style == "json" else "".join(f"{each}\n" for each in items)).encode()

    # logrotate

    def rotate_input(self):
        self.finish_line()
        number = f"{self.done['rotate_input']:08}"
        self.rotate(self.live, Path(f"{self.live}-{number}"), self.random)
        self.first = len(self.records)
        self.write()

    def rotate_output(self, chance=None):
        chance = chance or self.random
        if (path := Path(chance.choice(OUTPUTS))).exists():
            self.stranded += [line for line in lines_of(path) if line in self.slipped]
            self.rotate(path, Path(f"{path}-{next(self.numbers):08}"), chance)

    def rotate_early(self):
        """What the outputs held before the first run is rotated under that run."""
        for name in self.earlier:
            if not (target := Path(f"earlier-{name}")).exists():
                os.rename(name, target)
        if self.early.random() < 0.1:
            self.rotate_output(self.early)
            self.done["rotate_early"] += 1

    def rotate(self, path, target, chance):
        way = chance.choice(["rename", "copy", "gzip"])
        if way == "rename":
            path.rename(target)
            return
        content = path.read_bytes()
        Path(f"{target}.gz").write_bytes(gzip.compress(content)) if way == "gzip" else target.write_bytes(content)
        path.write_bytes(b"")

    def pack_old_input(self):
        for path in Path("in").glob("*[0-9]"):
            Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()

    def delete_old_input(self):
        """Only what has been read, and no backup needs."""
        self.run()
        self.backup = None
        for path in set(Path("in").iterdir()) - {self.live}:
            path.unlink()

    # cron, and the operator

    def run(self, **slip):
        flags = self.flags | {name: name for name in OUTPUTS} | {"state": "models"} | slip
        flags["checkpoint_interval"] = self.random.choice([0, 3600])
        try:
            job.run(config.load(None, flags), threading.Event())
        except DetectorError as error:
            assert slip or "no record was usable" in str(error), error
        if not slip:
            self.slipped = []

    def crash(self):
        self.fuse = int(self.random.expovariate(1 / 8))
        with suppress(Crash):
            self.run()
        self.done["crashes that struck"] += self.fuse < 0
        self.fuse = None

    def burn(self, *_):
        """Before each sync and each write."""
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                raise Crash

    def slip(self):
        before = self.written("rejects")
        self.run(**self.random.choice(SLIPS))
        self.slipped += [line for line in self.written("rejects") if line not in before]

    def move(self):
        here = Path.cwd()
        self.random.choice([os.rename, shutil.copytree])(here, there := here.with_name(str(int(here.name) + 1)))
        os.chdir(there)

    def back_up(self):
        self.backup = STATE.read_bytes()

    def restore(self):
        if self.backup:
            STATE.write_bytes(self.backup)

    # The verdict

    def written(self, name):
        return [line for path in [*sorted(Path().glob(f"{name}-*")), *Path().glob(name)] for line in lines_of(path)]

    def verify(self):
        Path(whole := f"whole.{self.style}").write_bytes(self.spelled(self.records, self.style))
        flags = self.flags | {name: f"whole-{name}" for name in OUTPUTS} | {"source": whole}
        job.run(config.load(None, flags), threading.Event())
        for name in OUTPUTS:
            found, expected = (list(map(essence, self.written(each))) for each in (name, f"whole-{name}"))
            for line in map(essence, self.stranded if name == "rejects" else ()):
                if line not in expected:
                    found.remove(line)
            for record in self.cut_short & {line.get("record") for line in found}:
                found.remove(next(line for line in found if line["record"] == record))
            assert found == expected, f"the {name} differ: {len(found)} lines for {len(expected)}"
        assert {name: Path(f"earlier-{name}").read_bytes() for name in self.earlier} == self.earlier
        assert Path("data.csv").read_text() == "flow\n1\n"
        assert not list(Path().glob("*~")), "an output was not recognised"
        return self


class Exports(Site):
    """Each write is another export of the same hours, whose rows need sorting.

    The order of the scores then depends on when the runs came, so the verdict is only that each record has one.
    """

    def __init__(self, seed):
        super().__init__(seed)
        self.is_timed, self.order = True, self.random.choice(["shuffled", "newest first", "by series", "any"])
        self.flags["pivot"] = "tag,value" if self.order == "by series" else None
        self.is_ahead = self.may_be_rejudged = False

    def run(self, **slip):
        super().run(**slip)
        self.is_ahead &= bool(slip)

    def crash(self):
        self.is_ahead = True
        super().crash()

    def restore(self):
        super().restore()
        self.is_ahead |= bool(self.backup)
        self.may_be_rejudged |= bool(self.backup) and self.backed_up < len(self.records)

    def back_up(self):
        self.run()
        super().back_up()
        self.backed_up = len(self.records)

    def write(self):
        chance, pump = self.random, f"p{len(self.records)}"
        start = 1_700_000_000 + chance.randint(0, 9)
        rows = [{"time": start + step, "pump": pump} for step in range(chance.randint(30, 50))]
        if self.order == "by series":
            rows = [row | {"tag": tag, "value": chance.gauss(50, 1)} for tag in ("flow", "heat") for row in rows]
        else:
            rows = [row | {"flow": chance.gauss(50, 1), "heat": chance.gauss(50, 1)} for row in rows]
            order = chance.choice(["shuffled", "newest first", "in order"]) if self.order == "any" else self.order
            rows = chance.sample(rows, len(rows)) if order == "shuffled" else rows[:: 1 if order == "in order" else -1]
        self.records += rows
        self.may_be_rejudged |= self.is_ahead
        self.save_live()

    def spelled(self, records, style):
        text = super().spelled(records, style)
        return text.replace(b"flow,heat", b"tag,value", 1) if self.order == "by series" else text

    def verify(self):
        lines = [(line["key"], datetime.fromisoformat(line["time"]).timestamp()) for line in self.written("scores")]
        rejects = [line["record"] for line in self.written("rejects") if line not in self.stranded]
        if self.order == "any":  # the mixture may have too few steps back to be sorted
            late = [(re.findall(r"p\d+", record)[0], int(re.findall(r"\d{10}", record)[0])) for record in rejects]
            assert len(late) == len(set(late)), f"the rejects differ: {len(late)} lines for {len(set(late))}"
            # A file that grows past unsaved lines may now be sorted, so that a record which was late gets a score.
            lines += set(late).difference(lines) if self.may_be_rejudged else late
        else:
            assert not rejects, f"the rejects differ: {len(rejects)} lines for 0"
        expected = {(row["pump"], row["time"]) for row in self.records}
        if self.order == "by series":  # a key's last row waits in the state
            expected -= set(dict(sorted(expected)).items())
        assert set(lines) == expected, f"the scores differ: {len(set(lines))} records for {len(expected)}"
        assert len(lines) == len(expected), f"the scores differ: {len(lines)} for {len(expected)}"
        return self


def lines_of(path):
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in text.split(b"\n")[:-1]]


def essence(line):
    """Less what depends on how the records were split into files."""
    return {name: value for name, value in line.items() if name not in ("offset", "source", "id")} | (
        {"record": line["record"].strip()} if "record" in line else {}
    )


def once_and_whole(seed, kind=Site):
    send, work = LineSink.send, job.Job.work

    def work_after_a_rotation(run):
        if run.config.state:
            site.rotate_early()
        work(run)

    def send_until_the_crash(sink, text):
        try:
            site.burn()
        except Crash:
            send(sink, text[: site.random.randint(0, len(text))])
            raise
        send(sink, text)

    with tempfile.TemporaryDirectory() as folder, chdir(folder), ExitStack() as stack:
        site = kind(seed)
        for owner, name, value in [
            (os, "fsync", site.burn), (LineSink, "send", send_until_the_crash), (saved_feed, "WORK_PER_SAVE", 0),
            (files, "CHUNK", 0), (lines, "MOST_LINES", 16), (job.Job, "work", work_after_a_rotation),
        ]:  # fmt: skip
            stack.enter_context(patch.object(owner, name, value))
        try:
            return site.live_out().verify()
        except Exception as error:
            error.add_note(f"seed {seed} of the file simulation")
            raise


if __name__ == "__main__":
    logging.disable()
    seeds = range(int(sys.argv[1]), int(sys.argv[2]) + 1)
    for kind in Site, Exports:
        print(f"{len(seeds):,} seeds held:", dict(sum((once_and_whole(seed, kind).done for seed in seeds), Counter())))
