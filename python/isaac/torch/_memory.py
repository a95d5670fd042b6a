"""Where to cut a backward pass into kernels, since what a kernel reads can be freed only once it has ended."""

import itertools
import math

import torch
from torch.fx import Graph, Node

from isaac.torch import _nodes
from isaac.torch._nodes import aten

_PRODUCTS = {aten.mm.default, aten.addmm.default, aten.bmm.default, aten.convolution_backward.default}
#: How far the peak may lie above that of freeing each tensor in turn: a part of it, and at least so many bytes.
_SLACK, _LEAST_SLACK = 0.02, 32 << 20


def cuts(backward: Graph) -> dict[Node, list[Node]]:
    """The nodes that should start a kernel, each with the tensors that then pass from one kernel to another."""
    lives = _Lives(backward)
    least = max(map(sum, zip(lives.saved, lives.results, lives.passing, strict=True)))
    most = least + max(_SLACK * least, _LEAST_SLACK)
    found: dict[Node, list[Node]] = {}
    start, end = 0, len(lives.nodes) - 1
    places = [place for place, node in enumerate(lives.nodes) if node.target in _PRODUCTS]
    places = list(filter(lives.loses_nothing, places[1:]))
    while places and lives.peak(start, end) > most:
        # The longest kernel that fits, or else the one that comes closest.
        place = min(reversed(places), key=lambda place: max(lives.peak(start, place), most))
        most = max(most, lives.peak(start, place))
        if lives.peak(start, end) <= most:
            break
        found[lives.nodes[place]] = lives.crossing(place)
        start, places = place, places[places.index(place) + 1 :]
    return found


class _Lives:
    """When each tensor of a graph is made, and when it is last read."""

    def __init__(self, graph: Graph) -> None:
        self.nodes = list(graph.nodes)
        places = {node: place for place, node in enumerate(self.nodes)}
        self.gradients = {node for node in graph.find_nodes(op="placeholder") if node.name.startswith("tangents")}
        #: For each intermediate: the place that makes it, and those that read it.
        self.spans: dict[Node, tuple[int, list[int]]] = {}
        changes = saved, results, passing, crossing = [[0] * (len(places) + 1) for _ in range(4)]
        for node, place in places.items():
            if not self.gradients.isdisjoint(node.all_input_nodes):
                self.gradients.add(node)
            if _nodes.is_view(node) or not isinstance(value := _nodes.traced(node), torch.Tensor):
                continue
            size = math.prod(map(_typical, value.shape)) * value.dtype.itemsize
            readers = sorted(places[reader] for reader in _nodes.readers(node))
            last = max(readers, default=place)
            if node.op == "placeholder":
                # The model's inputs and weights outlive the pass.
                if not node.name.startswith("primals"):
                    saved[0] += size
                    saved[last + 1] -= size
                continue
            if inner := [reader for reader in readers if self.nodes[reader].op != "output"]:
                self.spans[node] = place, inner
            if self.nodes[last].op == "output":
                results[place] += size
            elif any(self.nodes[reader].target in _PRODUCTS for reader in readers) or len(readers) > 1:
                passing[place] += size
                passing[last + 1] -= size
                crossing[place + 1] += size
                crossing[last + 1] -= size
        #: The bytes at each place: of what was saved, of results, and of the intermediates that are likely
        #: stored, with and without the one that it makes.
        self.saved, self.results, self.passing, self.crossing_bytes = map(list, map(itertools.accumulate, changes))

    def peak(self, first: int, end: int) -> int:
        """Of one kernel for the nodes from `first` up to `end`. What crosses lies outside its workspace."""
        ends = self.crossing_bytes[first] + self.crossing_bytes[end]
        return self.saved[first] + self.results[end - 1] + max(self.passing[first:end]) + ends

    def crossing(self, place: int) -> list[Node]:
        return [node for node, (made, readers) in self.spans.items() if made < place <= readers[-1]]

    def loses_nothing(self, place: int) -> bool:
        """Whether all that crosses would be stored anyway, unlike a mask or a product without its epilogue."""

        def is_stored(node: Node) -> bool:
            readers = self.spans[node][1]
            return readers[0] < place or any(self.nodes[reader].target in _PRODUCTS for reader in readers)

        return all(node in self.gradients and is_stored(node) for node in self.crossing(place))


def _typical(size: int | torch.SymInt) -> int:
    return size if isinstance(size, int) else size.node.hint or 1
