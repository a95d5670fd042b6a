"""PyTorch's own samples of its operators (OpInfo), through the backend.

The test takes a few operators. Run this file to take all of them, or those that match a pattern:

    tools/dev python test/python/pytorch/test_opinfo.py [--gradients] [--device sim] [--dtype bfloat16] [PATTERN]
"""

import argparse
import collections
import functools
import re
import sys
import warnings

import pytest
import torch
from comparing import outcome, significant_strides
from isaac.torch._backend import backend
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_unflatten

pytest.importorskip("expecttest")

#: Their values are random or undefined, or any of several are right.
UNREPEATABLE = (
    "rand|empty|dropout|normal|uniform|bernoulli|multinomial|cauchy|exponential|geometric|rrelu|fractional|lowrank"
    "|multi_head"
)
QUICK = """add div.floor_rounding remainder clamp cat gather index_add scatter_reduce.mean cumsum sort var logsumexp
    baddbmm einsum roll nn.functional.conv_transpose2d nn.functional.max_pool2d nn.functional.avg_pool2d
    nn.functional.adaptive_avg_pool2d nn.functional.batch_norm nn.functional.layer_norm nn.functional.cross_entropy
    nn.functional.embedding nn.functional.interpolate.bilinear"""


class NotTraceable(Exception):
    """PyTorch can't run or trace the sample for any backend."""


@functools.cache
def operators():
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db}


def samples(op, dtype, gradients, count):
    """Some small ones, spread over those that PyTorch has."""
    torch.manual_seed(0)
    found = [
        (leaves, tree)
        for sample in op.sample_inputs("cpu", dtype, requires_grad=gradients and op.supports_autograd)
        for leaves, tree in [tree_flatten(([sample.input, *sample.args], sample.kwargs))]
        if not sample.kwargs.get("dropout_p")  # Its mask isn't the one that eager draws.
        if 0 < sum(x.numel() for x in leaves if isinstance(x, torch.Tensor)) <= 3000
        or not any(map(torch.is_tensor, leaves))
    ]
    return found[::-1][:: max(len(found) // count, 1)][:count]


def check(op, leaves, tree, device):
    """Returns how many kernels ran."""

    def function(*tensors):
        given = iter(tensors)
        args, keywords = tree_unflatten([next(given) if torch.is_tensor(x) else x for x in leaves], tree)
        return [x for x in tree_flatten(op(*args, **keywords))[0] if torch.is_tensor(x)]

    tensors, sources = [x for x in leaves if torch.is_tensor(x)], []
    options = {"device": device, "fallback": False, "on_source": sources.append}
    if any(x.layout != torch.strided for x in tensors):
        raise NotTraceable
    try:
        expected = outcome(function, tensors)
        # TorchDynamo would take longer than all the rest, and add nothing.
        graph = make_fx(function, pre_dispatch=True, tracing_mode="fake", _allow_non_fake_inputs=True)(*tensors)
    except Exception as error:
        raise NotTraceable from error
    actual = outcome(lambda *inputs: backend(graph, inputs, options=options)(*inputs), tensors)
    is_narrow = any(x.dtype in (torch.bfloat16, torch.float16) for x in [*tensors, *expected[0]])
    tolerance = 5e-2 if is_narrow else 2e-4
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    return len(sources), list(map(significant_strides, actual[0])) == list(map(significant_strides, expected[0]))


@pytest.mark.parametrize(
    "name, device", [(name, "cpu") for name in QUICK.split()] + [("addmm", "sim"), ("softmax", "sim")]
)
def test_values_and_gradients(name, device):
    op = operators()[name]
    assert sum(check(op, *sample, device)[0] for sample in samples(op, torch.float32, True, 2)) > 0


def survey(op, dtype, arguments):
    verdicts = []
    for sample in samples(op, dtype, arguments.gradients, arguments.samples):
        try:
            verdicts.append("passed" if check(op, *sample, arguments.device)[1] else "strides")
        except (NotTraceable, DataDependentOutputException, DynamicOutputShapeException):
            pass
        except AssertionError as error:
            return "WRONG", " ".join(str(error).split())[:250]
        except Exception as error:
            return "fallback" if "can't translate" in str(error) else "ERROR", repr(error)[:350]
    return "strides" if "strides" in verdicts else "passed" if verdicts else "untraceable", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--samples", type=int, default=2)
    parser.add_argument("--gradients", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    counts, dtype = collections.Counter(), getattr(torch, arguments.dtype)
    for name, op in operators().items():
        if re.search(arguments.pattern, name) and not re.search(UNREPEATABLE, name) and op.supports_dtype(dtype, "cpu"):
            verdict, detail = survey(op, dtype, arguments)
            counts[verdict] += 1
            print(verdict, name, detail, flush=True)
    print(dict(counts))
    return counts["WRONG"] > 0


if __name__ == "__main__":
    sys.exit(main())
