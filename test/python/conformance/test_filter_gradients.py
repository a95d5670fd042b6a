"""A filter's gradient gives the same sums with its taps before its channels."""

import isaac
import pytest
from reference import assert_matches, sample

SOURCE = """kernel f(x: bf16[IMAGE], dy: bf16[IMAGE], const stride = 1) -> (dw: f32[C, C, 3, 3]) {
  dw[k, c, r, s] = sum(pad(x[AT], 0) * dy[OWN] for n, p < H // stride, q < H // stride)
}"""


@pytest.mark.parametrize("order", ["nchw", "nhwc"])
@pytest.mark.parametrize("stride", [1, 2])
def test_taps_first(ptx_device, order, stride):
    def spell(*words):
        return [dict(zip("nchw", words, strict=True))[letter] for letter in order]

    source = SOURCE.replace("IMAGE", ", ".join(spell(*"NCHH"))).replace("OWN", ", ".join(spell(*"nkpq")))
    source = source.replace("AT", ", ".join(spell("n", "c", "stride * p + r - 1", "stride * q + s - 1")))
    x, dy = sample("bf16", *spell(16, 32, 14, 14)), sample("bf16", *spell(16, 32, 14, 14), salt="dy")
    kernel, expected = isaac.compile(source, device=ptx_device), isaac.compile(source, device="cpu")(x, dy, stride)
    by_variant = {each.split("isaac-tile")[0]: each for each in reversed(kernel.schedules(x, dy, stride))}
    schedules = [each for each in by_variant.values() if "taps-first" in each]
    assert schedules
    for schedule in schedules:
        assert_matches(kernel(x, dy, stride, schedule=schedule), expected)
