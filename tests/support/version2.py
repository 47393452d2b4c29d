"""The scenes whose states are kept in format version 2. The records, settings and commands must never change.

A scene's `save` leaves its state in `saved/` of the working directory. Its `go_on` opens that, and gives what follows.
Both take the Kafka broker if the scene is a `Group`.
"""

import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import msgspec
from click.testing import CliRunner

from detector import Detector
from detector.cli import main
from detector.model.actions import Command
from detector.mqtt.feed import SavedMqttFeed
from detector.state.directory import StateDirectory
from tests.fixtures import plant
from tests.support import saved_group
from tests.support.command import json_lines
from tests.support.mosquitto import Mosquitto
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


def invoke(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def cli(*words, status=0):
    result = invoke(*words)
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


class Inbox:
    """The folder of a subscription to bare values that was killed, with its last save in the middle of a row.

    All that follows was acknowledged, and is in the inbox alone. The broker is a new one, which has nothing to resend.
    """

    keys = "calm", "firing", "missing"

    def save(self):
        values = [
            (tick, f"plant/{key}/{name}", value)
            for tick, key, sensors in plant.readings(plant.FIRST, END, self.keys)
            for name, value in sensors.items()
        ]
        cut = sum(tick < 0 for tick, _, _ in values) + 3
        with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch)) as broker:
            self.run(broker)
            broker.publish(each[1:] for each in values[:cut])
            self.run(broker)
            broker.publish(each[1:] for each in values[cut:])
            with patch.object(SavedMqttFeed, "checkpoint"):
                self.run(broker)
            Path("saved/client-id").write_text(self.client_id(broker))

    def go_on(self):
        with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch)) as broker:
            self.run(broker, "--scores", "scores", "--events", "events")
            assert self.client_id(broker) == Path("saved/client-id").read_text()
        return outcome(json_lines(Path("scores")), json_lines(Path("events")))

    def run(self, broker, *outputs):
        flags = "--state", FOLDER, "--warmup", plant.WARMUP, "--stop-at-end"
        cli("run", f"{broker.url}/plant/#", *flags, *(outputs or ("--events", "none")))

    @staticmethod
    def client_id(broker):
        """Of the last client to connect."""
        return broker.log.read_text().rpartition(" as ")[2].split()[0]


class Group:
    """The folder's plant, limits and commands in a Kafka group. After a crash the snapshot lacks the commands."""

    def __init__(self, name, variant, crashed):
        self.name, self.variant, self.crashed = f"version2-{name}", variant, crashed

    def job(self, broker):
        return saved_group.named_job(broker, invoke, self.name, plant.settings(self.variant) | {"limits": LIMITS})

    def messages(self, first, end):
        keys = (*KEYS, AWAITED) if first == 0 else KEYS
        records = plant.records(self.variant, first, end, keys)
        return [(record["machine"], record, keys.index(record["machine"]) % 2) for record in records]

    def save(self, broker):
        job = self.job(broker)
        job.send(self.messages(plant.FIRST, plant.COMMANDED))
        job.run()
        latest = {event["key"]: event["id"] for event in job.lines("events")}
        commands = [*(each for each in plant.COMMANDS if each[1] in KEYS), *HOLDS]
        commands += [("mark", latest[key], verdict, "--note", "seen") for key, verdict in MARKS.items()]
        for command in commands:
            job.command(*command)
        with job.running() as until:
            until(lambda: all(manifest.commands == len(commands) for manifest in job.manifests()))
        job.send(self.messages(plant.COMMANDED, 0))
        job.crash() if self.crashed else job.run()
        assert all(bool(manifest.records) == self.crashed for manifest in job.manifests())
        Path("saved/group").mkdir()
        for name, content in saved_group.files_of(job).items():
            Path("saved", name).write_bytes(content)

    def go_on(self, broker):
        """The broker must not have the group. Events are sorted by key, as partitions take turns in any order."""
        job = self.job(broker)
        files = {
            str(path.relative_to("saved")): path.read_bytes() for path in Path("saved").rglob("*") if path.is_file()
        }
        saved_group.put_back(job, files, self.messages(plant.FIRST, 0))
        job.send(self.messages(0, END))
        job.run()
        return outcome(job.lines("scores"), sorted(job.lines("events"), key=lambda event: event["key"] or ""))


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
    "mqtt-inbox": Inbox(),
    "group": Group("group", "sensors", crashed=False),
    "group-crashed": Group("group-crashed", "independent", crashed=True),
    "turbines": Turbines(),
    "turbines-with-inputs": Turbines(inputs=["wind"]),
    "fleet": Fleet(inputs=["wind"]),
}
