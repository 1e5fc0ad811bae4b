"""Time modelrobust beside its peers, on one thread each.

    python bench/speed.py --chart docs/speed.png    # every row
    python bench/speed.py B C --ours-only           # some rows, without the peers

The peers need `pip install ".[bench]"`, R with mgcv, MASS and KernSmooth, and fastlpr, which
declares an older Python: `pip install --no-deps --ignore-requires-python fastlpr==1.0.1`.

Time is the best of repeated runs, per data set. Error is the mean squared error against the true
function at the rows. Memory is what the call adds at its peak. The exit status is 1 on a miss.
"""

import argparse
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from implementations import Implementation
from jobs import JOBS, TITLES, Job
from measure import format_duration, get_processor_name, run_isolated
from workloads import Workload

MAX_ERROR_RATIO = 1.05
BANDWIDTH_STEP = 0.005
EXTRA_REPEATS = 2
MAX_REPEATED_SECONDS = 5


@dataclass(frozen=True)
class Result:
    name: str
    seconds: float
    error: float
    added_mb: float

    def __str__(self) -> str:
        return (
            f"  {self.name:<26}{format_duration(self.seconds):>9}"
            f"   error {self.error:<9.4g}{self.added_mb:>7.0f} MB"
        )


def measure_result(implementation: Implementation, workload: Workload) -> Result:
    X, y = workload.sample()
    cost, fitted = implementation.run(X, y)
    truth = workload.mean(X)
    # Peers have been seen to return zeros and scrambled rows; such a result is no baseline.
    if not np.corrcoef(fitted.ravel(), truth.ravel())[0, 1] > 0.3:
        raise RuntimeError(f"the fit by {implementation.name} is unrelated to the true function")
    error = float(np.mean((fitted - truth) ** 2))
    return Result(implementation.name, float(cost.seconds / workload.draws), error, cost.added_mb)


def find_max_bandwidth(job: Job, peer_error: float) -> float:
    """The job's bandwidth or, if its bias alone exceeds the peer's error, the widest that does not.

    A Gaussian has more bias than the tricube with its degrees of freedom, which shows at large n.
    """
    X = job.workload.sample()[0][0]
    truth = job.workload.mean(X)
    model = job.ours.model().set_params(loss="squared")
    while np.mean((model.fit(X, truth).fitted_ - truth) ** 2) > peer_error:
        model.set_params(bandwidth=model.bandwidth - BANDWIDTH_STEP)
    return model.bandwidth


def measure_and_print(implementation: Implementation, workload: Workload) -> Result:
    result = run_isolated(measure_result, implementation, workload)
    print(result, flush=True)
    return result


def compare_timings(job: Job) -> tuple[Result, Result]:
    """Our result and the fastest peer's."""
    peer = min(
        (measure_and_print(peer, job.workload) for peer in job.peers), key=lambda peer: peer.seconds
    )
    ours = job.ours
    if job.row == "C":
        max_bandwidth = run_isolated(find_max_bandwidth, job, peer.error)
        if max_bandwidth != ours.options["bandwidth"]:
            print(f"  bandwidth {max_bandwidth:.3f}: a wider one's bias exceeds the peer's error")
            ours = replace(ours, options=ours.options | {"bandwidth": max_bandwidth})
    best = [measure_and_print(ours, job.workload), peer]
    # Other processes can slow either side for several seconds, so both are repeated.
    fastest = next(each for each in job.peers if each.name == peer.name)
    for _ in range(
        EXTRA_REPEATS if peer.seconds * job.workload.draws < MAX_REPEATED_SECONDS else 0
    ):
        repeated = [run_isolated(measure_result, each, job.workload) for each in (ours, fastest)]
        best = [min(pair, key=lambda x: x.seconds) for pair in zip(best, repeated, strict=True)]
    return best[0], best[1]


def find_missed_targets(job: Job, ours: Result, peer: Result) -> list[str]:
    slow = peer.seconds / ours.seconds < job.target
    inaccurate = ours.error > MAX_ERROR_RATIO * peer.error
    return ["time"] * slow + ["error"] * inaccurate


def format_outcome(job: Job, ours: Result, peer: Result) -> str:
    missed = find_missed_targets(job, ours, peer)
    return f"missed: {' and '.join(missed)}" if missed else "met"


def print_table(comparisons: list[tuple[Job, Result, Result]]) -> None:
    print(
        "\n| | job | ours | fastest peer | its time | ratio | target "
        "| our error | its error | our MB | its MB | |"
    )
    print("|---" * 12 + "|")
    for job, ours, peer in comparisons:
        print(
            f"| {job.row} | {job.label} | {format_duration(ours.seconds)} | {peer.name} "
            f"| {format_duration(peer.seconds)} | {peer.seconds / ours.seconds:.1f}× "
            f"| {job.target}× "
            f"| {ours.error:.3g} | {peer.error:.3g} | {ours.added_mb:.0f} | {peer.added_mb:.0f} "
            f"| {format_outcome(job, ours, peer)} |"
        )


def draw_chart(comparisons: list[tuple[Job, Result, Result]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 1.2 + 0.3 * len(comparisons)), layout="constrained")
    ax = figure.subplots()
    ratios = np.array([peer.seconds / ours.seconds for _, ours, peer in comparisons])
    ax.barh(
        [job.label for job, _, _ in comparisons], ratios - 1, left=1, height=0.65, color="#2a6f97"
    )
    for row, (ratio, (_, ours, peer)) in enumerate(zip(ratios, comparisons, strict=True)):
        our_time, peer_time = format_duration(ours.seconds), format_duration(peer.seconds)
        text = f"{ratio:.1f}×   {our_time}; {peer.name}: {peer_time}"
        ax.text(1.06 * max(ratio, 1), row, text, va="center", fontsize=8.5)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlim=(min(1, 0.9 * ratios.min()), 50 * ratios.max()))
    ax.set(ylim=(len(comparisons) - 0.4, -0.6), xlabel="times as fast as the fastest peer")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.set_title(f"One thread each, on {get_processor_name()}", loc="left")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0, labelsize=9)
    figure.savefig(path, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"of {', '.join(TITLES)} (default: all)"
    )
    parser.add_argument("-d", type=int, help="only the jobs with this many variables")
    parser.add_argument("-n", type=float, help="only the jobs with this many rows")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--ours-only", action="store_true", help="skip the peers")
    output.add_argument("--chart", type=Path, metavar="PNG", help="draw the ratios")
    args = parser.parse_args()
    jobs = [
        job
        for job in JOBS
        if job.row in (args.rows or TITLES)
        and args.d in (None, job.workload.d)
        and args.n in (None, job.workload.n)
    ]
    if not jobs:
        parser.error("no job has that row and size")

    comparisons = []
    for job in jobs:
        print(f"{job.row}  {job.label}", flush=True)
        if args.ours_only:
            measure_and_print(job.ours, job.workload)
            continue
        ours, peer = compare_timings(job)
        comparisons.append((job, ours, peer))
        ratio = peer.seconds / ours.seconds
        print(
            f"  {ratio:.1f}× {peer.name}, target {job.target}×: {format_outcome(job, ours, peer)}"
        )
    if comparisons:
        print_table(comparisons)
    if args.chart:
        draw_chart(comparisons, args.chart)
    return any(find_missed_targets(*entry) for entry in comparisons)


if __name__ == "__main__":
    sys.exit(main())
