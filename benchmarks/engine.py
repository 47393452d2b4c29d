"""The engine against its peers, in records a second: `update_many`, and one record at a time through river."""

from benchmarks.harness import Report, measure, start  # isort: skip

from functools import partial

from benchmarks import peers
from benchmarks.streams import healthy, rate
from detector.river import Mahalanobis

WARMUP = 2500
"""Long enough to fill every peer's window."""
RECORDS = {8: 400_000, 32: 120_000, 128: 25_000}
PEER_RECORDS = 2000
PEERS = {
    "Online Isolation Forest": peers.online_isolation_forest,
    "Random Cut Forest": peers.random_cut_forest,
    "LODA": peers.loda,
    "HalfSpaceTrees": peers.half_space_trees,
}
OVER_FASTEST = {8: (3, 10), 32: (3, 10), 128: (1.5, 5)}
OVER_LOOP = {8: 30, 32: 8, 128: 2}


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

    fastest, *others = sorted(PEERS, key=lambda name: -rates[name].median)
    row("sensors", fastest, fastest, *OVER_FASTEST[width])
    for name in others:
        row("sensors", name, name)
    row("independent", fastest, fastest)
    row("textbook", "a numpy Sherman–Morrison loop", "loop", OVER_LOOP[width])
    row("textbook", "BLAS in blocks", "blocks", 0.25, 0.6)
    row("river", "HalfSpaceTrees", "HalfSpaceTrees", *[2] * (width <= 32))


def main() -> None:
    quick = start(__doc__)
    with Report("Records a second. A profile is `update_many`; river is `score_one` then `learn_one`") as report:
        for width in RECORDS:
            compare(report, width, quick)


if __name__ == "__main__":
    main()
