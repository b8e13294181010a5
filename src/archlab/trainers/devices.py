"""What a device computes natively, and the precision that follows from it. Asking about a CPU needs no torch."""

import os
import platform
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from archlab.errors import InputError
from archlab.trainers import faults

Precision = Literal["bf16", "fp16", "fp32"]  # the fastest first
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

_CPU_FACTS = Path("/proc/cpuinfo")


@dataclass(frozen=True)
class Device:
    name: str
    precisions: tuple[Precision, ...]  # those that it need not emulate
    memory: int = 0  # of a GPU, in bytes


def cpu() -> Device:
    facts = _cpu_facts()
    name = re.search(r"model name\s*: (.*)", facts)
    allowed = re.search("^$|ALL|DEFAULT|BF16|FP16|AMX|AVX10", os.getenv("ONEDNN_MAX_CPU_ISA", "").upper())
    native = allowed and re.search(r"\b(avx512|amx)_bf16\b", facts)
    return Device(f"{name[1] if name else platform.machine()} CPU", ("bf16", "fp32") if native else ("fp32",))


@cache
def _cpu_facts() -> str:
    return _CPU_FACTS.read_text() if _CPU_FACTS.exists() else ""


def gpus() -> list[Device]:
    """The cards that this process can see, each tried with a kernel. PyTorch's complaint is an input error."""
    import torch

    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        try:
            torch.cuda.init()
            return [_gpu(index) for index in range(torch.cuda.device_count())]
        except (RuntimeError, AssertionError) as error:
            if faults.is_out_of_memory(error):
                raise
            told = [*(str(complaint.message) for complaint in complaints), str(error).splitlines()[0]]
            message = " ".join(" ".join(told).split())
            raise InputError(f"PyTorch {torch.__version__} can't use the GPU: {message}") from None


def _gpu(index: int) -> Device:
    import torch

    torch.ones(1, device=f"cuda:{index}").add_(1).item()
    card = torch.cuda.get_device_properties(index)
    # Tensor cores came with compute capability 7, and learnt bf16 with 8.
    precisions = PRECISIONS[0 if card.major >= 8 else 1 if card.major == 7 else 2 :]
    return Device(card.name, precisions, card.total_memory)


@cache
def local(kind: str) -> Device:
    """This process's `cuda` device, or else its CPU."""
    return gpus()[0] if kind == "cuda" else cpu()


def has_gpu() -> bool:
    """Also where PyTorch can't use it, so that it is not passed over in silence."""
    import torch

    hidden = os.getenv("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return torch.cuda.is_available() or (not hidden and Path("/dev/nvidiactl").exists())


def settle(asked: Precision | Literal["auto"], devices: Sequence[Device]) -> Precision:
    """`auto` is the fastest precision that none of the devices would emulate."""
    native = (each for each in PRECISIONS if all(each in device.precisions for device in devices))
    return next(native) if asked == "auto" else asked


def usable_cores() -> int:
    """Within this process's affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()
