"""The source of one kernel, as it is being written."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch

from isaac.torch._indices import MAX_RANK, Index, Loop, flatten, loop, where
from isaac.torch._sizes import EXTENT, Shape, Size, Unsupported, text
from isaac.torch._values import Tensor, cast, element, stored, subscripted, typed

INDEX_NAMES = "ijklmnopabcdefgh"
#: Only the names of tensors and scalars end like this, so they hide nothing that is built in.
_NAME = re.compile(r"\b[A-Za-z]\w*_\d+\b")
_UNROUNDED = (torch.bool, torch.int64, torch.float32, torch.float64, torch.complex64, torch.complex128)


@dataclass
class Declaration:
    """A parameter or an output."""

    name: str
    dtype: torch.dtype
    #: None for a scalar.
    shape: Shape | None
    #: What the caller passes. For a seed it is None, and for the tensor that binds an extent, that extent's name.
    origin: Any
    is_inout: bool = False

    def __str__(self) -> str:
        extents = "" if self.shape is None else f"[{', '.join(map(text, self.shape))}]"
        return f"{'inout ' * self.is_inout}{self.name}: {element(self.dtype)}{extents}"


@dataclass
class Statement:
    names: list[str]
    #: A `let` that may become an output has a loop, and any other statement its whole text.
    value: Loop | str


@dataclass
class Program:
    name: str
    source: str
    is_on_gpu: bool
    parameters: list[Declaration]
    outputs: list[Declaration]
    extents: list[str]


@dataclass
class Operation:
    """What a translation may know of the node that it translates."""

    label: str = "t"
    #: The shape and type of each result; None for one that is no tensor.
    results: list[Any] = field(default_factory=list)
    #: The arguments as PyTorch traced them.
    arguments: Sequence[Any] = ()
    #: A 16-bit result may stay unrounded.
    may_stay_wide: bool = False
    #: The first argument is an input that is about to be overwritten with the result.
    is_in_place: bool = False


class Source:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.operation = Operation()
        self.parameters: dict[str, Declaration] = {}
        self.outputs: dict[str, Declaration] = {}
        self.statements: list[Statement] = []
        #: The sources of the kernels that are called.
        self.callees: dict[str, None] = {}
        self.overwrites: list[tuple[Tensor, Tensor]] = []
        self.length = 0
        self._lets: set[str] = set()
        self._numbers = itertools.count()

    @property
    def shape(self) -> Shape:
        """Of the operation's first result."""
        return tuple(self.operation.results[0][0])

    @property
    def dtype(self) -> torch.dtype:
        return self.operation.results[0][1]

    def name(self, label: str = "") -> str:
        word = re.sub(r"^[^A-Za-z]+|_\d+$|\W", "", label or self.operation.label, flags=re.ASCII)
        return f"{word or 't'}_{next(self._numbers)}"

    def parameter(self, label: str, shape: Shape | None, dtype: torch.dtype, origin: Any) -> Tensor:
        declaration = Declaration(self.name(label), dtype, shape, origin)
        self.length += len(str(declaration))
        if len(shape or ()) > MAX_RANK:
            raise Unsupported(f"a rank above {MAX_RANK}")
        self.parameters[declaration.name] = declaration
        if shape is None:
            return Tensor((), dtype, lambda: declaration.name)
        return stored(declaration.name, [(size,) for size in shape], dtype)

    def is_input(self, x: Tensor) -> bool:
        """Whether it is given to the whole graph, and not only to this kernel."""
        return x.name in self.parameters and self.parameters[x.name].origin.op == "placeholder"

    def seed(self) -> str:
        """A number that PyTorch's generator draws anew for each call."""
        return self.parameter("seed", (), torch.int64, None)()

    def add(self, names: list[str], value: Loop | str) -> None:
        self.statements.append(Statement(names, value))
        self.length += len(value if isinstance(value, str) else value.body + value.bounds) + 64

    def let(
        self,
        body: Callable[..., str],
        shape: Sequence[Size] | None = None,
        dtype: torch.dtype | None = None,
        *,
        label: str = "",
        names: str = INDEX_NAMES,
        rounds: bool = True,
    ) -> Tensor:
        """A statement for a tensor, which by default is like the operation's first result.

        It ends in a cast to a type that isn't computed as itself, unless `rounds` is off.
        """
        dtype = dtype or self.dtype
        result = loop(self.shape if shape is None else shape, names, body)
        if rounds and dtype not in _UNROUNDED:
            result.body = cast(dtype, result.body)
        name = self.name(label)
        self.add([name], result)
        self._lets.add(name)
        return stored(name, result.factors, dtype)

    def hold(self, x: Tensor) -> Tensor:
        """The same values under a name."""
        return x if x.name else self.let(x, x.shape, x.dtype, label="held", rounds=False)

    def snapshot(self, x: Tensor) -> Tensor:
        """The values that it has now, whatever is written later."""
        is_fixed = x.name in self._lets or not x.is_defined
        return x if is_fixed else self.let(x, x.shape, x.dtype, rounds=False)

    def whole(self, x: Tensor) -> str:
        """The name of a tensor of exactly this shape and type, as a call needs."""
        if x.name in self.parameters:
            return x.name
        name = self.name("argument")
        self.add([name], "let " + _whole(name, Tensor(x.shape, x.dtype, lambda *i: cast(x.dtype, x(*i)))))
        return name

    def padded(self, x: Tensor, fill: Any = 0) -> Callable[..., str]:
        """Reads that may be out of bounds, which a view alone wouldn't notice."""
        x, outside = self.hold(x), typed(fill, x.dtype)

        def read(*indices: Index | Size) -> str:
            at = list(map(Index.of, indices))
            if all(index.within(size) for index, size in zip(at, x.shape, strict=True)):
                return x.read(*at)
            unchecked = [
                test for index, axes in zip(at, x.factors, strict=True) if not axes for test in index.inside(1)
            ]
            return where(unchecked, f"pad({subscripted(str(x.name), x.factors, at)}, {outside})", outside)

        return read

    def scatter(self, target: Tensor, subscripts: Callable[..., Sequence[Index]], sign: str, value: Tensor) -> Tensor:
        """Updates a parameter in place, with `=` or `+=`, at a point for each element of `value`."""
        name = self._make_inout(target)
        # The indices on the left have no written bounds, so they get them from reading a `let` of just their shape.
        points = self.let(lambda *i: (subscripts(*i), value(*i))[1], value.shape, value.dtype, rounds=False)

        def statement(*parts: Index) -> str:
            at = _joined(parts, points.factors)
            return f"{subscripted(name, target.factors, subscripts(*at))} {sign} {points(*at)}"

        self.add([name], loop(_axes(points), INDEX_NAMES, statement, split=False).body)
        return target

    def overwrite(self, target: Tensor, value: Tensor) -> None:
        """Assigns a parameter once all else has been computed from its old values."""
        self._make_inout(target)
        is_let = value.name in self._lets and value.shape == target.shape
        self.overwrites.append((target, value if is_let else self.let(value, target.shape, value.dtype, rounds=False)))

    def _make_inout(self, target: Tensor) -> str:
        if target.name not in self.parameters or self.parameters[target.name].is_inout:
            raise Unsupported("a write to this tensor")
        self.parameters[target.name].is_inout = True
        return target.name

    def output(self, x: Tensor, origin: Any) -> None:
        """Its shape has the axes into which the statement splits `x`, so the caller passes a view."""
        if x.name not in self._lets or x.name in self.outputs:
            x = self.let(x, x.shape, x.dtype, label="result", rounds=False)
        assert x.name
        self.outputs[x.name] = Declaration(x.name, x.dtype, _axes(x), origin)

    def whole_output(self, x: Tensor) -> None:
        """One of exactly this shape."""
        name = self.name("output")
        self.add([name], _whole(name, x))
        self.outputs[name] = Declaration(name, x.dtype, x.shape, None)

    def finish(self, kernel_name: str, kept: Iterable[str] = ()) -> Program | None:
        """The kernel without what no result needs, if it has any. The parameters in `kept` stay."""
        for target, value in self.overwrites:
            assert target.name
            self.add([target.name], _whole(target.name, value))
        needed = {*self.outputs, *kept} | {name for name, each in self.parameters.items() if each.is_inout}
        lines = []
        for statement in reversed(self.statements):
            if not needed.isdisjoint(statement.names):
                lines.append(self._line(statement))
                needed.update(_NAME.findall(lines[-1]))
        if not lines:
            return None
        parameters = [each for name, each in self.parameters.items() if name in needed]
        outputs = list(self.outputs.values())
        extents = sorted(set(EXTENT.findall(" ".join([*lines, *map(str, parameters + outputs)]))))
        bound = {text(size) for each in parameters for size in each.shape or ()}
        parameters += [
            Declaration(self.name("extent"), torch.bool, (sympy.Symbol(name, integer=True),), name)
            for name in extents
            if name not in bound
        ]
        results = f" -> ({_list(outputs)})" if outputs else ""
        body = "".join(f"  {line}\n" for line in reversed(lines))
        source = "".join(self.callees) + f"kernel {kernel_name}({_list(parameters)}){results} {{\n{body}}}\n"
        return Program(kernel_name, source, self.device.type == "cuda", parameters, outputs, extents)

    def _line(self, statement: Statement) -> str:
        name, value = statement.names[0], statement.value
        if isinstance(value, str):
            return value
        if name in self.outputs:
            return f"{name}[{', '.join(atom.text for atom in value.atoms)}] = {value.body}"
        return f"let {name}[{value.bounds}] = {value.body}"


def _list(declarations: list[Declaration]) -> str:
    return "".join(f"\n    {each}," for each in declarations) + "\n" * bool(declarations)


def _axes(x: Tensor) -> Shape:
    return tuple(size for sizes in x.factors for size in sizes)


def _joined(parts: Sequence[Index], factors: Sequence[Shape]) -> list[Index]:
    rest = iter(parts)
    return [flatten([next(rest) for _ in sizes], sizes) for sizes in factors]


def _whole(name: str, value: Tensor) -> str:
    """An assignment with one index for each dimension, even one of size 1."""
    names = INDEX_NAMES[: value.rank]
    indices = [Index.opaque(index, size) for index, size in zip(names, value.shape, strict=True)]
    bounds = ", ".join(f"{index} < {text(size)}" for index, size in zip(names, value.shape, strict=True))
    return f"{name}[{bounds}] = {value(*indices)}"
