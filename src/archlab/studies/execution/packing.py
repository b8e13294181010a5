"""How many trials may share a GPU, where the study does not say."""

import random
from collections.abc import Sequence

from archlab.data import Dataset
from archlab.search_space.candidates import Candidate
from archlab.studies.definition import Study
from archlab.trainers.devices import Device

MOST_PER_CARD = 4
SAMPLE = 40


def least_share(study: Study, dataset: Dataset, cards: Sequence[Device]) -> float:
    """The smallest share that holds nine in ten candidates. The others run out of memory and get more."""
    if "step_time" in study.spec.diagnostics or not cards:
        return 1  # timing needs the card to itself
    from archlab.trainers import batches, memory

    card, dims = min(device.memory for device in cards), study.resolver.dims
    precision, images = study.resolved.trainer.precision, len(dataset.train)
    runs = ((each.network, dims, each.recipe.batch_for(images)) for each in _candidates(study))
    needs = sorted(memory.training_bytes(*run, precision) for run in runs)
    data = dataset.images.nbytes * batches.fits_on(card, dataset)
    return 1 / max(1, min(MOST_PER_CARD, card // (needs[9 * len(needs) // 10] + data + memory.CONTEXT_BYTES)))


def _candidates(study: Study) -> list[Candidate]:
    if not study.space:
        return [arm.candidate for arm in study.arms]
    drawn = [each for n in range(SAMPLE) if (each := study.space.at_random(random.Random(n)))]
    return list({each.identity: each for each in drawn}.values()) or [
        next(study.space.sweep(random.Random(0)))
    ]
