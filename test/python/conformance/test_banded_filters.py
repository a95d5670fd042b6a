"""A depthwise filter that is spread over a band gives what its taps would."""

import isaac
import numpy as np
import pytest
from reference import assert_matches, sample

SOURCE = """kernel f<T>(x: T[N, C, H, W], w: T[C, R, S], const stride = 1, const left = 0, const right = 0)
    -> (y: T[N, C, H - R + 1, (W + left + right - S) // stride + 1]) {
  y[n, c, p, q] = sum(IMAGE * w[c, r, s] for r, s)
}"""
PIXEL = "x[n, c, p + r, stride * q + s - left]"


def on_tensor_cores(device, source, *arguments, **constants):
    kernel = isaac.compile(source, device=device)
    banded = next(schedule for schedule in kernel.schedules(*arguments, **constants) if "band=true" in schedule)
    return kernel(*arguments, **constants, schedule=banded)


@pytest.mark.parametrize(
    "element, image, width, stride, left, right",
    [
        ("bf16", f"pad({PIXEL}, 0)", 24, 1, 5, 5),
        ("f16", f"pad({PIXEL}, 0)", 29, 1, 10, 0),
        ("f16", f"pad({PIXEL}, 0)", 40, 2, 3, 4),
        ("bf16", f"pad({PIXEL}, 1)", 24, 1, 2, 7),
        ("f16", PIXEL, 32, 1, 0, 0),
    ],
)
@pytest.mark.parametrize("infinite", ["", "x", "w"])
def test_every_padding_stride_and_infinity(ptx_device, element, image, width, stride, left, right, infinite):
    source, geometry = SOURCE.replace("IMAGE", image), {"stride": stride, "left": left, "right": right}
    x, w = np.abs(sample(element, 8, 6, 74, width)), np.abs(sample(element, 6, 11, 11))
    if infinite:
        {"x": x[1, 2], "w": w[2]}[infinite][4, 0] = np.inf
    expected = isaac.compile(source, device="cpu")(x, w, **geometry)
    assert_matches(on_tensor_cores(ptx_device, source, x, w, **geometry), expected)


GRADIENT = """kernel f<T>(x: T[N, C, H, W], dy: T[N, C, P, Q], u: T[Q], const left = 0) -> (dw: f32[C, 3, 7]) {
  dw[c, r, s] = sum(IMAGE * dy[n, c, p, q] for n, p, q)
}"""


@pytest.mark.parametrize("outside, width, left", [(0, 32, 3), (0, 29, 6), (1, 32, 2), (0, 38, 0)])
@pytest.mark.parametrize("infinite", ["", "x", "dy"])
def test_the_gradient_of_a_filter(ptx_device, outside, width, left, infinite):
    source = GRADIENT.replace("IMAGE", f"pad(x[n, c, p + r - 1, q + s - left], {outside})")
    x, dy = np.abs(sample("bf16", 32, 8, 24, width)), np.abs(sample("bf16", 32, 8, 24, 32, salt="dy"))
    if infinite:
        {"x": x, "dy": dy}[infinite][1, 2, 4, 0] = np.inf
    arguments = x, dy, sample("bf16", 32)
    expected = isaac.compile(source, device="cpu")(*arguments, left=left)
    assert_matches(on_tensor_cores(ptx_device, source, *arguments, left=left), expected)


def test_a_factor_that_is_no_function_of_the_window_stays(ptx_device):
    source = GRADIENT.replace("IMAGE", "max(pad(x[n, c, p + r - 1, q + s - 3], 0), u[q])")
    arguments = sample("bf16", 8, 2, 8, 32), sample("bf16", 8, 2, 8, 32, salt="dy"), sample("bf16", 32)
    schedule = "isaac-normalize,isaac-rewrite{band=true},isaac-fuse,isaac-tile,isaac-assign-layouts"
    found = isaac.compile(source, device=ptx_device)(*arguments, schedule=schedule)
    assert_matches(found, isaac.compile(source, device="cpu")(*arguments))
