"""One of two processes that train on halves of a batch, under DDP and FSDP, and compare with the whole batch."""

import copy
import os
import sys

import torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard


class Block(nn.Linear):
    def forward(self, x):
        return x + nn.functional.gelu(x @ self.weight + self.bias)


rank = int(sys.argv[1])
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
distributed.init_process_group("gloo", store=distributed.FileStore(sys.argv[2], 2), rank=rank, world_size=2)
torch.manual_seed(0)
plain = nn.Sequential(Block(520, 520), Block(520, 520))
x = torch.randn(2, 2, 520)
replicated, sharded = copy.deepcopy(plain), copy.deepcopy(plain)
sources = []
choice = {"backend": "isaac", "options": {"fallback": False, "on_source": sources.append}}

mesh = distributed.init_device_mesh("cpu", (2,))
for block in sharded:
    block.compile(**choice)
    fully_shard(block, mesh=mesh)
fully_shard(sharded, mesh=mesh)
# With a bucket for each layer, TorchDynamo cuts the graph so that gradients are exchanged while others are computed.
parallel = torch.compile(nn.parallel.DistributedDataParallel(replicated, bucket_cap_mb=1), **choice)

for model, batch in [(plain, x), (parallel, x[rank]), (sharded, x[rank])]:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    sources.clear()
    for _ in range(2):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    assert model is plain or any("kernel backward" in source for source in sources)
torch.testing.assert_close(list(replicated.parameters()), list(plain.parameters()))
torch.testing.assert_close([each.full_tensor() for each in sharded.parameters()], list(plain.parameters()))
distributed.destroy_process_group()
