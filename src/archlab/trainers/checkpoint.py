"""A run's whole state as bytes, and its weights alone."""

import io
from typing import Any

import safetensors.torch
import torch

from archlab.trainers.loop import Training


def save(training: Training, **extra: Any) -> bytes:
    on_gpu = training.device.type == "cuda"
    state = {
        "model": training.model.state_dict(),
        "optimizer": training.optimizer.state_dict(),
        "scaler": training.scaler.state_dict(),
        "step": training.step,
        "totals": training.totals,
        "rng": torch.get_rng_state(),
        "cuda_rng": torch.cuda.get_rng_state(training.device) if on_gpu else None,
        "extra": extra,
    }
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def restore(training: Training, content: bytes) -> dict[str, Any]:
    """Put a fresh run where a saved one stood, and return the extras saved with it."""
    state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    training.model.load_state_dict(state["model"])
    # The groups hold settings, some of which suit only the kind of device that they were made for.
    groups = training.optimizer.state_dict()["param_groups"]
    training.optimizer.load_state_dict(state["optimizer"] | {"param_groups": groups})
    if state.get("scaler"):
        training.scaler.load_state_dict(state["scaler"])
    training.step = state["step"]
    training.totals.copy_(state["totals"])
    torch.set_rng_state(state["rng"])
    if training.device.type == "cuda" and state["cuda_rng"] is not None:
        torch.cuda.set_rng_state(state["cuda_rng"], training.device)
    return state["extra"]


def weights(training: Training) -> bytes:
    tensors = training.model.state_dict()
    # Copies, because safetensors takes neither channels-last nor tied tensors.
    plain = {k: t.to("cpu", memory_format=torch.contiguous_format, copy=True) for k, t in tensors.items()}
    return safetensors.torch.save(plain)
