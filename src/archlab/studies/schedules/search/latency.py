"""Measures latency on the driver's machine, before any trial starts or after the last has ended."""

import math
import random
import time
from collections.abc import Callable, Iterable
from itertools import chain

from archlab.errors import InputError
from archlab.search_space.candidates import Candidate
from archlab.studies.definition import Study
from archlab.studies.storage.events import LatenciesMeasured
from archlab.studies.storage.record import Record, Trial, network_key

POOL_PER_TRIAL = 4
LEAST_POOL = 100
LEAST_SECONDS = 10  # for a study that has latency only as an axis of its report
SHARE_OF_TRAINING = 0.01


def check_setting(study: Study, record: Record | None) -> None:
    setting = _setting(study)
    if record and record.latency_setting != setting:
        raise InputError(
            f"this study's latencies are for {record.latency_setting}, but this is {setting}; "
            "go on with it there, or start a new study",
            "latency",
        )


def timed_pool(study: Study, record: Record, note: Callable[[str], None]) -> list[tuple[Candidate, float]]:
    """The candidates that a search by latency chooses among, each with its milliseconds."""
    assert study.space
    space, rng = study.space, random.Random(study.spec.search.seed)
    size = max(LEAST_POOL, POOL_PER_TRIAL * (study.spec.search.limit or LEAST_POOL))
    drawn = {known.identity: known for known in study.known}
    for candidate in filter(None, chain((space.at_random(rng) for _ in range(10 * size)), space.sweep(rng))):
        if len(drawn) >= size:
            break
        drawn.setdefault(candidate.identity, candidate)
    note(f"Timing {len(drawn):,} candidates on {_setting(study)}")
    _measure(study, record, drawn.values(), math.inf)
    pool = [(candidate, record.latencies[network_key(candidate.knobs)]) for candidate in drawn.values()]
    cap = study.spec.search.max_latency or math.inf
    if (fastest := min(milliseconds for _, milliseconds in pool)) > cap:
        message = f"none of the {len(pool):,} timed is within {cap:g} ms; the fastest takes {fastest:.3g}"
        raise InputError(message, "search", "max_latency")
    for position, known in enumerate(study.known):
        if (milliseconds := record.latencies[network_key(known.knobs)]) > cap:
            message = f"{known.network.name} takes {milliseconds:.3g} ms, over max_latency"
            raise InputError(message, "search", "start_with", position)
    return [(candidate, milliseconds) for candidate, milliseconds in pool if milliseconds <= cap]


def measure_trained(study: Study, record: Record, first: Iterable[Trial]) -> None:
    """Of the fully trained trials, these first and then the most accurate, for a small share of the study's time."""
    complete = sorted((t for t in record.trials if t.state == "complete"), key=lambda t: t.error)
    trials = [*first, *complete]
    seconds = max(LEAST_SECONDS, SHARE_OF_TRAINING * sum(trial.seconds for trial in record.trials))
    _measure(study, record, (study.resolver.resolve(trial.knobs) for trial in trials), seconds)


def _setting(study: Study) -> str:
    from archlab.trainers.timing import device_name

    spec = study.spec.latency
    return f"{device_name(spec.device, spec.threads)}, batch {spec.batch_size}"


def _measure(study: Study, record: Record, candidates: Iterable[Candidate], seconds: float) -> None:
    from archlab.trainers.timing import latency_ms

    spec, setting = study.spec.latency, _setting(study)
    known = record.latencies if record.latency_setting == setting else {}
    deadline, found = time.monotonic() + seconds, {}
    for candidate in candidates:
        if (key := network_key(candidate.knobs)) not in known and key not in found:
            found[key] = latency_ms(
                candidate.network, study.resolver.dims, spec.batch_size, spec.device, spec.threads
            )
            if time.monotonic() > deadline:
                break
    if found:
        record.append(LatenciesMeasured(setting=setting, milliseconds=found))
