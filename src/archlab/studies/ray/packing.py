"""How many trials share a GPU, where the study does not say."""

import random
from typing import Any

import ray

from archlab.search_space.candidates import Candidate
from archlab.studies.study import Study

SHARES = (0.25, 0.5)
SAMPLE = 200
PROBE_SECONDS = 60


def default_share(study: Study) -> float:
    """The smallest share that holds nine in ten candidates. The others run out of memory and get more."""
    if "step_time" in study.spec.diagnostics or any(f.code_digest for f in study.resolver.families.values()):
        return 1  # timing needs the card to itself, and the user's own code may not run without weights
    card = _card_bytes()
    if not card:
        return 1
    from archlab.trainers.batches import RESIDENT_SHARE
    from archlab.trainers.memory import training_bytes

    large = _large_candidate(study)
    needed = (
        training_bytes(large.network, study.resolver.task, large.recipe.batch_size) / card + RESIDENT_SHARE
    )
    return next((share for share in SHARES if needed <= share), 1)


def _large_candidate(study: Study) -> Candidate:
    candidates = [arm.candidate for arm in study.arms]
    if study.space:
        points = (study.space.at_random(random.Random(n)) for n in range(SAMPLE))
        fitting = [point for point in points if point.fits] or [
            next(p for p in study.space.sweep(random.Random(0)) if p.fits)
        ]
        candidates = [point.candidate for point in fitting if point.candidate]
    candidates.sort(key=lambda candidate: candidate.size.macs * candidate.recipe.batch_size)
    return candidates[9 * len(candidates) // 10]


def _card_bytes() -> int:
    """The memory of one of the cluster's GPUs; 0 if PyTorch can't use it, or none is free to ask."""

    def memory() -> int:
        import torch

        return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else 0

    probe: Any = ray.remote(num_cpus=0, num_gpus=0.01)(memory)
    answer = probe.remote()
    try:
        return ray.get(answer, timeout=PROBE_SECONDS)
    except ray.exceptions.RayError:
        ray.cancel(answer)
        return 0
