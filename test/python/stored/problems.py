"""The problems that 8442e33 stored a result for, in tuning.sqlite and results.json."""

from dataclasses import dataclass, field
from pathlib import Path

import isaac
from reference import sample

FOLDER = Path(__file__).parent


@dataclass
class Stored:
    name: str
    element: str
    shapes: list
    marks: tuple = ()
    """What its schedule has, beside differing from the model's first choice."""
    keywords: dict = field(default_factory=dict)
    dynamic: dict = field(default_factory=dict)

    def kernel(self, device):
        source = FOLDER / "kernels.isaac"
        if f"kernel {self.name}" not in source.read_text():
            return isaac.Library(device)[self.name]
        return isaac.compile(source, name=self.name, device=device, dynamic=self.dynamic)

    def arguments(self):
        return [sample(self.element, *shape, salt=number) for number, shape in enumerate(self.shapes)]


PROBLEMS = [
    Stored("layer", "bf16", [(200, 192), (256, 192), (256,)], ("wgmma=true", "isaac-pipeline")),
    Stored("layer", "f16", [(48, 64), (64, 64), (64,)], dynamic={"M": range(16, 257, 16)}),
    Stored("product", "f32", [(128, 256), (256, 128)], ("split-f32=true",)),
    Stored("convolution", "f16", [(2, 32, 14, 14), (64, 32, 3, 3)], ("repack=both",)),
    Stored("energy", "f32", [(2, 100_000)], ("parts=",)),
    Stored("energy", "f32", [(4, 20_000)], ("split=",)),
    Stored("probabilities", "bf16", [(32, 1000)]),
    Stored("normalize", "f32", [(8, 4096), (4096,)], ("online=true",)),
    Stored("attention", "f16", [(2, 256, 64)] * 3, ("chain=true",)),
    Stored("mlp", "f16", [(64, 64), (128, 64), (64, 128)], ("launch=1",)),
    Stored("gemm", "bf16", [(128, 128), (128, 192)]),
    Stored("gemm_update", "f16", [(128, 128), (128, 64), (128, 64)], keywords={"alpha": 2, "beta": 0.5}),
    Stored("gemm_update", "f32", [(64, 48), (48, 64), (64, 64)], keywords={"alpha": 2, "beta": 0.5}),
    Stored("layer_norm", "bf16", [(16, 768), (768,), (768,)]),
    Stored("rms_norm", "f32", [(16, 512), (512,)]),
    Stored("batch_norm", "f16", [(4, 8, 12, 12), (8,), (8,)]),
]
