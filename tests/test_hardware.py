"""Choosing a precision, and computing in 8 bits."""

import pytest
import torch
from torch import nn

from textcls_kit.model.hardware import HardwareOptions, choose_hardware, cpu_has
from textcls_kit.model.int8 import Int8Linear, quantise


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
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", cap)
    assert choose_hardware(HardwareOptions(device="cpu"), nn.Linear(width, 2)).dtype == dtype


@pytest.mark.skipif(not cpu_has("avx512_vnni"), reason="needs a CPU with AVX-512 VNNI")
@torch.no_grad()
def test_int8_is_close_to_float32_for_each_token_whatever_its_batch_mates():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(256, 512), nn.Linear(512, 300))
    x = torch.randn(5, 2, 256) * torch.tensor([0, 0.1, 1, 10, 1000])[:, None, None]
    exact = network[0](x)
    quantise(network)
    assert [type(layer) for layer in network] == [Int8Linear, nn.Linear]
    assert ((network[0](x) - exact).norm(dim=2) < 0.03 * exact.norm(dim=2)).all()
    torch.testing.assert_close(network[0](x[2:3]), network[0](x)[2:3])
