"""Archives of whole models."""

import subprocess
import sys

import isaac
import isaac.torch
import pytest
import torch


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.unused = torch.nn.Linear(4, 3), torch.nn.Linear(2, 2)
        self.register_buffer("calls", torch.zeros(1, dtype=torch.int64))

    def forward(self, x, ignored):
        self.calls += 1
        return {"y": self.linear(x.flatten(1)).unsqueeze(1) * torch.tensor([1.0, 2, 3]), "x": x}


def test_parameters_are_the_inputs_and_then_the_files_weights(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    model, inputs = Counter(), (torch.randn(5, 2, 2).mT, torch.ones(1))
    kernel = isaac.torch.export(model, inputs, tmp_path / "model.bin")
    weights = safetensors.load_file(tmp_path / "model.safetensors")
    assert sorted(weights) == sorted(parameter.name for parameter in kernel.parameters[2:]) and len(weights) == 4
    assert model.calls == 0
    torch.testing.assert_close(kernel(*inputs, **weights), tuple(model(*inputs).values()))
    assert [value for name, value in weights.items() if name.startswith("calls")] == [1]


@pytest.mark.parametrize("function, message", [(torch.digamma, "aten.digamma"), (torch.rand_like, "random")])
def test_a_failure_leaves_earlier_files(tmp_path, function, message):
    model, archive = torch.nn.Module(), tmp_path / "model.bin"
    model.forward = function
    archive.write_text("earlier")
    with pytest.raises(isaac.Error, match=message):
        isaac.torch.export(model, [torch.ones(3)], archive)
    assert archive.read_text() == "earlier" and not archive.with_suffix(".safetensors").exists()


def test_resnet_from_cpp(root, tools):
    pytest.importorskip("timm")
    command = [sys.executable, root / "examples/export_resnet50.py", tools.parent / "examples/run_model"]
    assert "matches" in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
