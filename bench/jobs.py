"""The jobs of the speed benchmark: what we run, against whom, and the ratio to reach."""

from dataclasses import dataclass

import peers
from implementations import Implementation, ModelRobust, PythonPeer, RPeer
from workloads import Workload, compute_additive_mean

# By d: the tricube span with the degrees of freedom of our bandwidth.
SPANS = {1: 0.28, 2: 0.066, 3: 0.015, 5: 0.46, 8: 0.21}
MIN_NEIGHBOURS = 12  # a robust loess breaks down below about this many rows in its span

TITLES = {
    "A": "local linear, exact sums",
    "B": "local linear",
    "C": "robust local linear",
    "D": "ORMRR, automatic",
    "E": "MRR, automatic",
    "F": "Huber regression",
    "G": "weighted least squares",
    "H": "many ORMRR, fixed bandwidth",
    "I": "many ORMRR, automatic",
    "K": "ORMRR, additive truth",
}


@dataclass(frozen=True)
class Job:
    row: str
    workload: Workload
    target: float  # the fastest peer's time over ours
    ours: ModelRobust
    peers: tuple[Implementation, ...]

    @property
    def label(self) -> str:
        size = f"groups of {self.workload.n}" if self.ours.many else f"n={self.workload.n:,}"
        return f"{TITLES[self.row]}, d={self.workload.d}, {size}"


def get_bandwidth(d: int) -> float:
    return 0.1 if d <= 3 else 0.5


def _make_workload(d: int, n: int) -> Workload:
    """Small samples are drawn many times, so that errors can be compared."""
    return Workload(d, n, draws=max(1, 10_000 // n))


def _make_loess_peers(d: int, *, robust: bool) -> tuple[Implementation, ...]:
    steps, family = (4, "symmetric") if robust else (0, "gaussian")
    return (
        PythonPeer("fastloess", peers.fastloess, {"fraction": SPANS[d], "iterations": steps}),
        PythonPeer("scikit-misc", peers.scikit_misc, {"span": SPANS[d], "family": family}),
    )


def _make_exact_job() -> Job:
    ours = ModelRobust("LocalRegression", {"bandwidth": get_bandwidth(2), "smooth_tol": 0})
    direct = {"fraction": SPANS[2], "iterations": 0, "surface_mode": "direct"}
    peer = PythonPeer("fastloess direct", peers.fastloess, direct)
    return Job("A", _make_workload(2, 10**4), 8, ours, (peer,))


def _make_plain_job(d: int, n: int, target: float) -> Job:
    job_peers = _make_loess_peers(d, robust=False)
    if d == 1:
        job_peers = (RPeer("KernSmooth locpoly", "locpoly", get_bandwidth(d)),)
    elif n >= 10**6:
        options = {"bandwidth": get_bandwidth(d)}
        job_peers += (PythonPeer("fastlpr binned", peers.fastlpr, options, warm_up=True),)
    ours = ModelRobust("LocalRegression", {"bandwidth": get_bandwidth(d)})
    return Job("B", _make_workload(d, n), target, ours, job_peers)


def _make_robust_job(d: int, n: int, target: float) -> Job:
    job_peers = (
        (RPeer("R lowess", "lowess", SPANS[1]),) if d == 1 else _make_loess_peers(d, robust=True)
    )
    ours = ModelRobust("LocalRegression", {"bandwidth": get_bandwidth(d), "loss": "huber"})
    return Job("C", _make_workload(d, n), target, ours, job_peers)


def _make_grouped_job(n: int, draws: int, target: float) -> Job:
    span = max(SPANS[2], MIN_NEIGHBOURS / n)
    job_peers = (
        RPeer("R rlm + loess", "rlm_then_loess", span),
        PythonPeer("statsmodels + fastloess", peers.statsmodels_then_fastloess, {"span": span}),
    )
    ours = ModelRobust("ORMRR", {"bandwidth": get_bandwidth(2)}, many=True)
    return Job("H", Workload(2, n, draws), target, ours, job_peers)


_FASTLOESS_CV = (
    PythonPeer("fastloess CV", peers.fastloess_cv, {"iterations": 0}),
    PythonPeer("fastloess CV, robust", peers.fastloess_cv, {"iterations": 4}),
)
_BAM = RPeer("mgcv bam", "bam")
_BAM_SCAT = RPeer("mgcv bam, scat", "bam_scat")
_BAM_ADDITIVE = RPeer("mgcv bam, additive", "bam_additive")
_RLM = RPeer("MASS rlm", "rlm")
_LSTSQ = PythonPeer("NumPy lstsq", peers.lstsq)

JOBS = (
    _make_exact_job(),
    _make_plain_job(1, 10**6, 2),
    _make_plain_job(2, 10**3, 2),
    _make_plain_job(2, 10**4, 5),
    _make_plain_job(2, 10**6, 10),
    _make_plain_job(3, 10**4, 2),
    _make_plain_job(3, 10**6, 5),
    _make_plain_job(5, 10**4, 2),
    _make_plain_job(8, 10**4, 4),
    _make_robust_job(1, 10**6, 4),
    _make_robust_job(2, 10**4, 2),
    _make_robust_job(2, 10**6, 10),
    _make_robust_job(8, 10**4, 3),
    Job("D", _make_workload(2, 49), 2, ModelRobust("ORMRR"), _FASTLOESS_CV),
    Job("D", _make_workload(2, 10**3), 2, ModelRobust("ORMRR"), (_BAM_SCAT, *_FASTLOESS_CV)),
    Job("D", _make_workload(2, 10**4), 3, ModelRobust("ORMRR"), (_BAM_SCAT,)),
    Job("D", _make_workload(2, 10**6), 10, ModelRobust("ORMRR"), (_BAM_SCAT,)),
    Job("E", _make_workload(2, 10**5), 2, ModelRobust("MRR"), (_BAM,)),
    Job("E", _make_workload(2, 10**6), 4, ModelRobust("MRR"), (_BAM,)),
    Job("F", _make_workload(9, 10**6), 5, ModelRobust("LinearModel", {"loss": "huber"}), (_RLM,)),
    Job("G", _make_workload(9, 10**6), 2, ModelRobust("LinearModel", weighted=True), (_LSTSQ,)),
    _make_grouped_job(49, 1000, 25),
    _make_grouped_job(500, 200, 6),
    Job("I", Workload(2, 49, 1000), 4, ModelRobust("ORMRR", many=True), _FASTLOESS_CV),
    *(
        Job(
            "K",
            Workload(10, n, mean=compute_additive_mean),
            target,
            ModelRobust("ORMRR"),
            (_BAM_ADDITIVE,),
        )
        for n, target in ((10**5, 2), (10**6, 4))
    ),
)
