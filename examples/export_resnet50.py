"""Exports timm's ResNet-50, runs it from C++, and checks the scores against PyTorch's. The weights are random.

usage: export_resnet50.py build/examples/run_model
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import isaac.torch
import timm
import torch
from timm.models.resnet import Bottleneck, ResNet

if isaac.gpu_count():
    model, image = timm.create_model("resnet50", zero_init_last=False), torch.randn(1, 3, 224, 224)
else:
    print("There is no GPU here, so a narrow network of four blocks runs on the simulator.")
    model = ResNet(Bottleneck, (1,) * 4, channels=(2,) * 4, num_classes=10, zero_init_last=False)
    image = torch.randn(1, 3, 16, 16)
model.eval()

with tempfile.TemporaryDirectory() as folder:
    archive, image_file, scores_file = (Path(folder, name) for name in ("resnet50.bin", "image.raw", "scores.raw"))
    isaac.torch.export(model, [image], archive)
    image.numpy().tofile(image_file)
    subprocess.run([sys.argv[1], archive, image_file, scores_file], check=True)
    scores = torch.frombuffer(bytearray(scores_file.read_bytes()), dtype=torch.float32)

with torch.no_grad():
    expected = model(image)[0]
assert (scores - expected).norm() < 1e-4 * expected.norm()
print(f"C++ picks class {scores.argmax()}, which matches PyTorch")
