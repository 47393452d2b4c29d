"""The engine against its peers, in records a second: `update_many`, and one record at a time through river."""

from benchmarks.harness import SHARED, Report, cpu_seconds, finish, measure, start  # isort: skip

import json
from functools import partial

import pandas as pd

from benchmarks import peers
from benchmarks.streams import healthy, rate
from detector import Detector
from detector.river import Mahalanobis

WARMUP = 2500
"""Long enough to fill every peer's window."""
RECORDS = {8: 400_000, 32: 120_000, 128: 25_000}
PEER_RECORDS = 2000
FOREST = "Online Isolation Forest"
PEERS = {
    FOREST: peers.online_isolation_forest,
    "Random Cut Forest": peers.random_cut_forest,
    "LODA": peers.loda,
    "HalfSpaceTrees": peers.half_space_trees,
}
OVER_FOREST = {8: (6, 15), 32: (6, 15), 128: (4, 10)}
OVER_LOOP = {8: 30, 32: 8, 128: 2}
FIELD = SHARED / "data" / "field"


def compare(report: Report, width: int, quick: bool) -> None:
    records = healthy(WARMUP + RECORDS[width] // (10 if quick else 1), width)
    history, few = records[:WARMUP], records[WARMUP:][:PEER_RECORDS]
    contenders = {name: partial(rate, records, WARMUP, profile=name) for name in ("sensors", "textbook", "independent")}
    contenders |= {name: partial(peer, history, few) for name, peer in PEERS.items()}
    contenders["loop"] = partial(peers.sherman_morrison, history, few)
    contenders["blocks"] = partial(peers.blas_blocks, history, records[WARMUP:])
    contenders["river"] = lambda: peers.in_river(Mahalanobis(), history, few)
    rates = measure(contenders, repeats=1 if quick else 5, warm_up=False)

    def row(ours: str, against: str, theirs: str, *targets: float) -> None:
        report.compare(f"{ours}, {width} sensors", rates[ours], against, rates[theirs], *targets)

    for name in PEERS:
        row("sensors", name, name, *OVER_FOREST[width] * (name == FOREST))
    row("independent", FOREST, FOREST)
    row("textbook", "a numpy Sherman–Morrison loop", "loop", OVER_LOOP[width])
    row("textbook", "BLAS in blocks", "blocks", 0.4, 0.8)
    row("river", "HalfSpaceTrees", "HalfSpaceTrees", *[2] * (width <= 32))


def real_plant(report: Report, quick: bool) -> None:
    """A solar collector, whose model has a context. Its times are given, so the clock is part of that."""
    plant, table = json.loads((FIELD / "plants.json").read_text())["collector"], pd.read_csv(FIELD / "collector.csv.gz")
    warmup = plant["warmup"] * plant["day"]
    table = table[: warmup + PEER_RECORDS if quick else None]
    times, records = pd.to_datetime(table.pop("time")).to_numpy("datetime64[ns]"), table.to_numpy()

    def ours(inputs: list[str]) -> float:
        model, later = Detector(warmup=warmup, inputs=inputs), table[warmup:]
        model.update_many(table[:warmup], time=times[:warmup])
        return len(later) / cpu_seconds(lambda: model.update_many(later, time=times[warmup:]))

    contenders = {"with inputs": partial(ours, plant["inputs"]), "without inputs": partial(ours, [])}
    peer = partial(PEERS[FOREST], records[warmup - WARMUP : warmup], records[warmup:][:PEER_RECORDS])
    rates = measure(contenders | {FOREST: peer}, repeats=1 if quick else 5, warm_up=False)
    for name in contenders:
        report.compare(f"sensors, a solar collector {name}", rates[name], FOREST, rates[FOREST], 1.5, 6)


def main() -> None:
    quick = start(__doc__)
    with Report("Records a second. A profile is `update_many`; river is `score_one` then `learn_one`") as report:
        for width in RECORDS:
            compare(report, width, quick)
        if FIELD.is_dir():
            real_plant(report, quick)
        else:
            print(f"Skipped the real plant: there is no {FIELD}")


if __name__ == "__main__":
    main()
    finish()
