"""The scenes whose states are kept in format version 2. The records, settings and commands must never change.

A scene's `save` leaves its state in `saved/` of the working directory. Its `go_on` opens that, and gives what follows.
"""

import json
from pathlib import Path

import msgspec
from click.testing import CliRunner

from detector import Detector
from detector.cli import main
from detector.model.actions import Command
from detector.state.directory import StateDirectory
from tests.fixtures import plant
from tests.support.command import json_lines
from tests.support.receivers import SECRET, hooked

ARCHIVES = Path(plant.__file__).with_name("version2")
FOLDER, EVENTS, MODEL = "saved/folder", Path("saved/events.jsonl"), "saved/model"
END = 200
"""The tick after the last."""

KEYS = (
    *("accepted", "adopted", "calm", "drifting", "firing", "firing-in-two-modes", "held-until", "late", "lone"),
    *("missing", "new", "off", "reset", "second-fault", "sensor-held", "silent", "stuck", "warming"),
)
AWAITED = "constant"
"""It is held before it first reports, at tick 0."""
LIMITS = "[{name: stop, when: speed < 10, for: 5m}, {name: long stop, when: speed < 10, for: 30m}]"
"""For the key `off`, the first is open at the save and the second is waiting."""
HOLDS = (
    ("hold", "calm", "--from", plant.time_of(140).isoformat(), "--for", "30m", "--note", "new seal"),
    ("hold", AWAITED, "--until", plant.time_of(20).isoformat()),
)
MARKS = {"second-fault": "false", "firing": "real"}


def cli(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stdout


def outcome(scores, events, keys=()):
    """`verdicts` has, for each key, the state, alarm, score and distance of each of its records."""
    verdicts = {}
    for line in scores:
        figures = [None if line[name] is None else round(line[name], 3) for name in ("score", "distance")]
        verdicts.setdefault(line["key"], []).append([line.get("state", "scored"), line["alarm"], *figures])
    return {"verdicts": verdicts, "events": events, "keys": list(keys)}


class Folder:
    """The plant under one variant, with every kind of incident, hold and mark, and a command that is still queued."""

    def __init__(self, variant):
        self.variant, self.keys = variant, plant.IN_NARROW if variant == plant.NARROW else KEYS

    def run(self, first, end, *more, status=0):
        keys = (*self.keys, AWAITED) if first == 0 else self.keys
        source = plant.write(Path(f"from{first}.jsonl"), self.variant, first, end, keys)
        flags = *plant.flags(self.variant), "--set", f"limits={LIMITS}", *more
        cli("run", source, "--state", FOLDER, "--events", EVENTS, *flags, status=status)

    def save(self):
        self.run(plant.FIRST, plant.COMMANDED)
        for command in (*(each for each in plant.COMMANDS if each[1] in self.keys), *HOLDS):
            cli(*command, "--state", FOLDER)
        latest = {event["key"]: event["id"] for event in json_lines(EVENTS)}
        for key in sorted(MARKS.keys() & self.keys):
            cli("mark", latest[key], MARKS[key], "--note", "seen", "--state", FOLDER)
        self.run(plant.COMMANDED, 0)
        StateDirectory(FOLDER).submit(Command(verb="reset", key="calm", sensor="vibration"))

    def go_on(self, *more):
        """The file that was read last is given again, and must be passed over."""
        fields = "key", "state", "records", "holds"
        keys = json.loads(cli("status", "--state", FOLDER, "--json"))["keys"]
        earlier, read = EVENTS.read_text(), Path(f"from{plant.COMMANDED}.jsonl")
        self.run(0, END, plant.write(read, self.variant, plant.COMMANDED, 0, self.keys), "--scores", "scores", *more)
        written = EVENTS.read_text()
        assert written.startswith(earlier)
        described = sorted(([key[name] for name in fields] for key in keys), key=lambda each: each[0])
        return outcome(json_lines(Path("scores")), json_lines(written.removeprefix(earlier)), described)


class Outbox(Folder):
    """Its webhook was down, and its last run left a sensor out. The events are those that the webhook is then sent."""

    def __init__(self):
        self.variant, self.keys = "sensors", ("firing", "off", "stuck")

    def save(self):
        with hooked() as hook:
            hook.status = 503
            self.run(plant.FIRST, plant.COMMANDED, *self.flags(hook), status=1)
            self.run(plant.COMMANDED, 0, "--ignore", "pressure", *self.flags(hook), status=1)

    def go_on(self):
        with hooked() as hook:
            return super().go_on(*self.flags(hook)) | {"events": hook.bodies()}

    @staticmethod
    def flags(hook):
        return "--webhook", hook.url, "--set", f"webhook_secret={SECRET}"


class Turbines:
    """A Python file of two machines that have a context. One is in its fault at the save, and one soon will be."""

    def __init__(self, **settings):
        self.settings = settings
        self.saved_at = {"ailing": plant.TURBINE_FAULT + 100, "sound": plant.TURBINE_FAULT - 100}

    def save(self):
        detector = Detector(**self.settings)
        self.update(detector, -3000, 0)
        detector.save(MODEL)

    def go_on(self):
        return self.update(Detector.load(MODEL), 0, 3 * END // 2)

    def update(self, detector, first, end):
        own = [plant.turbine_records(row + first, row + end) for row in self.saved_at.values()]
        records = [record for pair in zip(*own, strict=True) for record in pair]
        keys, times = list(self.saved_at) * (end - first), sorted(2 * plant.turbine_times(first, end))
        out = detector.update_many(records, keys, times)
        scores = json.loads(out.to_frame().assign(key=keys).to_json(orient="records"))
        return outcome(scores, json.loads(msgspec.json.encode(out.events)))


class Fleet(Turbines):
    """A fit of two other machines, so both of those that follow start from the fleet's model."""

    def save(self):
        keys, times = ["first"] * 1500 + ["second"] * 1500, 2 * plant.turbine_times(-1500, 0)
        Detector(**self.settings).fit(plant.turbine_records(0, 3000), keys, times, fleet=True).save(MODEL)


SCENES = {
    **{variant: Folder(variant) for variant in (*plant.VARIANTS, plant.NARROW)},
    "outbox": Outbox(),
    "turbines": Turbines(),
    "turbines-with-inputs": Turbines(inputs=["wind"]),
    "fleet": Fleet(inputs=["wind"]),
}
