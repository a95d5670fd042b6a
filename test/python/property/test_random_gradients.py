"""The gradients of random programs, against finite differences. $ISAAC_GRADIENT_SEEDS asks for more of them."""

import os
import random

import isaac
import numpy as np
import pytest

SIZES = {"M": 4, "N": 6}
SIGNATURE = "kernel f(x: f64[M, N], w: f64[N, N], b: f64[N], at: i64[M], gain: f64) -> (y: f64[M, N])"
UNARY = [
    *(
        f"{name}(_)"
        for name in ["sin", "cos", "tanh", "atan", "erf", "sigmoid", "gelu", "silu", "abs", "relu", "-", "f64"]
    ),
    *(f"{name}(sin(_))" for name in ["exp", "exp2", "expm1", "sinh", "cosh", "tan"]),
    *(f"{name}(2 + cos(_))" for name in ["sqrt", "rsqrt", "log", "log2", "log1p"]),
    *(f"{name}(tanh(_) / 2)" for name in ("asin", "acos")),
    "(_) ** 2",
    "sin(_) ** 3",
    "(_) % 1.7",
    "2 ** sin(_)",
    "abs(exp(complex(0.3, 1) * sin(_)) + 2)",
]
BINARY = [
    *(f"(_) {operator} (_)" for operator in "+-**"),
    "(_) / (2 + sin(_))",
    "max(_, _)",
    "min(_, _)",
    "atan2(_, 2 + cos(_))",
    "(2 + sin(_)) ** cos(_)",
    "imag(conj(complex(_, 1)) * complex(0.5, _))",
]


class Writer:
    """A scope maps each index to its extent."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.tensors = {"x": ["M", "N"], "w": ["N", "N"], "b": ["N"]}
        self.indices = 0

    def subscript(self, scope):
        i, j = (self.random.choice(list(scope)) for _ in range(2))
        rows = [index for index, extent in scope.items() if extent == "M"]
        forms = [f"{i} + {j} - 1", f"2 * {i} + {j}", f"{i} // 2", f"{i} % 3", f"({i} + 2) % N", f"N - 1 - {i}", "1"]
        forms += [f"{i} * {scope[j]} + {j}", f"({i} + {j}) // 2", f"{i} * {j}", f"{i} - 2 * {j}", f"{i} // (N // 2)"]
        return self.random.choice(forms + [f"at[{row}]{more}" for row in rows for more in ("", f" + {j}")])

    def read(self, scope):
        name = self.random.choice(list(self.tensors) + list(self.tensors)[-1:])
        subscripts, is_plain = [], True
        for extent in self.tensors[name]:
            fitting = [index for index in scope if scope[index] == extent]
            if fitting and self.random.random() < 0.8:
                subscripts.append(self.random.choice(fitting + fitting[-1:]))
            else:
                subscripts.append(self.subscript(scope))
                is_plain = False
        text = f"{name}[{', '.join(subscripts)}]"
        padded = ["pad(_, 0)", "pad(_, 0)", "pad(_, 0.7)", "pad(cos(_), gain)"]
        return text if is_plain else self.random.choice(padded).replace("_", text)

    def condition(self, scope):
        i, j = (self.random.choice(list(scope)) for _ in range(2))
        return self.random.choice(
            [f"{i} <= {j}", f"{i} % 2 == 0", f"{i} == {j} or {j} > 2", f"{self.read(scope)} > 0.1"]
        )

    def reduction(self, scope, depth):
        self.indices += 1
        index, extent = f"k{self.indices}", self.random.choice(["M", "N", "N", "3"])
        inner = scope | {index: extent}
        term = self.expression(inner, depth - 1)
        over = f"for {index} < {extent}"
        # The first term always counts, since some reductions of nothing aren't finite.
        over += self.random.choice(["", f" if {index} == 0 or ({self.condition(inner)})"])
        product = f"sum(({term}) * {self.read(inner)} {over})"
        others = [f"{kind}({term} {over})" for kind in ("sum", "mean", "max", "min", "logsumexp")]
        others += [f"prod(sin({term}) {over})", f"top(1, {term} for {index} < {extent})"]
        return self.random.choice([product] * 3 + others)

    def expression(self, scope, depth):
        kind = self.random.choice(["read", "unary", "binary", "binary", "where", "reduction", "reduction"])
        if depth <= 0 or kind == "read":
            return "gain" if self.random.random() < 0.1 else self.read(scope)
        if kind == "reduction":
            return self.reduction(scope, depth)
        forms = {"unary": UNARY, "binary": BINARY, "where": [f"where({self.condition(scope)}, _, _)"]}[kind]
        first, *rest = self.random.choice(forms).split("_")
        return first + "".join(self.expression(scope, depth - 1) + text for text in rest)

    def softmax(self, name):
        """Weights that are normalised in one of the ways that the compiler looks through, or nearly so."""
        only = self.random.choice(["", " if j <= i"])
        score = self.random.choice([self.expression({"i": "M", "j": "N"}, 1), "sum(x[i, d] * w[j, d] for d) / 3"])
        weight = self.random.choice(["exp(_)", "exp2(_)", "exp((_) * gain)"]).replace(
            "_", f"{name}s[i, j] - {name}m[i]"
        )
        level = self.random.choice(["max", "logsumexp"])
        value = self.read({"j": "N", "n": "N"})
        total = self.random.choice([f"{name}z[i]"] * 3 + [f"({name}z[i] + 1)", "1"])
        result = self.random.choice(
            [f"sum(_ * {value} for j < N{only}) / TOTAL", f"sum(_ / TOTAL * {value} for j < N{only})"]
        )
        return [
            f"let {name}s[i < M, j < N] = {score}",
            f"let {name}m[i] = {level}({name}s[i, j] for j{only})",
            f"let {name}e[i, j] = {weight}",
            f"let {name}z[i] = sum({name}e[i, j] for j{only})",
            f"let {name}[i < M, n < N] = " + result.replace("_", f"{name}e[i, j]").replace("TOTAL", total),
        ]

    def program(self):
        lines = []
        for name in ("t", "u")[: self.random.randrange(3)]:
            scope = self.random.choice([{"m": "M"}, {"n": "N"}, {"m": "M", "n": "N"}, {"n": "N", "l": "N"}])
            if self.random.random() < 0.25:
                lines += self.softmax(name)
                scope = {"m": "M", "n": "N"}
            else:
                indices = ", ".join(f"{index} < {extent}" for index, extent in scope.items())
                lines.append(f"let {name}[{indices}] = {self.expression(scope, 2)}")
            self.tensors[name] = list(scope.values())
        scope = {"m": "M", "n": "N"}
        left = self.random.choice(["y[m, n] ="] * 5 + ["y[at[m], n] += x[m, n] *"])
        lines.append(f"{left} ({self.expression(scope, 2)}) + {self.read(scope)}")
        return "\n  ".join([SIGNATURE + " {", *lines]) + "\n}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("ISAAC_GRADIENT_SEEDS", 24))))
def test_against_finite_differences(seed):
    source = Writer(seed).program()
    kernel, rng = isaac.compile(source, device="cpu"), np.random.default_rng(seed)
    m, n = SIZES.values()
    shapes = {"x": (m, n), "w": (n, n), "b": (n,), "gain": ()}
    values, directions = ({name: rng.standard_normal(shape) for name, shape in shapes.items()} for _ in range(2))
    at, grad_y, step = rng.integers(-1, n + 1, m), rng.standard_normal((m, n)), 1e-6
    arguments = values | {"at": at, "gain": float(values["gain"])}

    if seed % 2:
        derived = kernel.gradient(*shapes)
        gradients = derived(**arguments, grad_y=grad_y)
    else:
        forward, derived = kernel.split_gradient(**arguments, inputs=shapes)
        results = forward(**arguments)
        results = dict(
            zip(
                (each.name for each in forward.outputs), results if len(forward.outputs) > 1 else [results], strict=True
            )
        )
        np.testing.assert_allclose(results["y"], kernel(**arguments), rtol=1e-12, err_msg=source)
        known = arguments | results | {"grad_y": grad_y}
        gradients = derived(**{each.name: known[each.name] for each in derived.parameters})

    for name, gradient in zip(shapes, gradients, strict=True):
        after, before = (kernel(**arguments | {name: values[name] + way * directions[name]}) for way in (step, -step))
        expected = ((after - before) * grad_y).sum() / (2 * step)
        found = (gradient * directions[name]).sum()
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-5), f"{name} of\n{source}\n{derived.source}"
