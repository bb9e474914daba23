"""Choosing a precision, and remembering a device's random state."""

import pytest
import torch
from torch import nn

from textcls_kit.model.hardware import HardwareOptions, choose_hardware
from textcls_kit.training import checkpoints


@pytest.mark.parametrize(
    ("native", "cap", "width", "dtype"),
    [
        (True, "", 768, torch.bfloat16),
        (True, "", 32, torch.float32),
        (True, "AVX2", 768, torch.float32),
        (False, "", 768, torch.float32),
    ],
)
def test_a_cpu_takes_bfloat16_only_where_it_is_faster(monkeypatch, native, cap, width, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native}, raising=False)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", cap)
    assert choose_hardware(HardwareOptions(device="cpu"), nn.Linear(width, 2)).dtype == dtype


def test_a_checkpoint_keeps_the_random_state_of_the_gpu_in_use(tmp_path, monkeypatch):
    states, device = {torch.device("cuda:1"): torch.tensor([7])}, torch.device("cuda:1")
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device="cuda:0": states.pop(device))
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device="cuda:0": states.update({device: state}))
    checkpoints.write(tmp_path / "checkpoint.pt", HardwareOptions(), [], device)
    checkpoints.restore(torch.load(tmp_path / "checkpoint.pt"), [], device)
    assert states == {device: torch.tensor([7])}
