"""Runs of statements that chance would seldom draw, and that the compiler has its own ways with."""

from dataclasses import replace

from programs import Expr, call, op, read, reduction


def index(draw, *sizes):
    extent = draw.fresh("N")
    draw.extents[extent] = draw.pick(*sizes)
    return draw.fresh("j"), extent


def shuffled(draw, items, probability=0.3):
    return tuple(draw.random.sample(items, len(items)) if draw.chance(probability) else items)


def let(draw, scope, value):
    return draw.define(draw.fresh("t"), scope, value)


def operand_type(draw):
    return draw.pick(*["f16", "bf16"] * 4, "f32", "f32", "f64", "f8e4m3", "i8")


def contraction(draw):
    scope = draw.indices((), draw.pick(2, 2, 2, 3, 3, 4), 0.7)
    let(draw, scope, draw.product(draw.pick(*["float"] * 8, "int", "complex"), scope))


def matrices(draw):
    """One or two products over several tiles, and perhaps something along their rows."""
    m, n, k = index(draw, 5, 64, 72, 136, 260), index(draw, 8, 40, 64, 130), index(draw, 16, 64, 72, 100, 200)
    dtype = operand_type(draw)
    left = draw.new_read(dtype, shuffled(draw, [m, k]))
    if dtype == "f32" and draw.chance(0.4):
        left = call("tf32", left)

    def product():
        right = draw.new_read(dtype, shuffled(draw, [n, k], 0.5))
        right = call("tf32", right) if left.head == "tf32" else right
        term = op("*", left, right)
        if dtype != "i8" and draw.chance(0.15):
            term = op("*", *shuffled(draw, [term, draw.new_read("f32", [draw.pick(m, n)])]))
        return reduction("sum", [k], term, *draw.filters((m, n), (k,), 0.3))

    value = op(draw.pick("*", "+"), call("relu", product()), product()) if draw.chance(0.25) else product()
    z = let(draw, shuffled(draw, [m, n]), value)
    kept, summed = shuffled(draw, [m, n])
    if draw.chance(0.2):
        let(draw, (kept,), reduction(draw.pick("sum", "max", "argmin"), [summed], z))
    elif draw.chance(0.2):
        normalise(draw, z, (kept,), (summed,), (m, n))
    elif draw.chance(0.4):
        weights = call("exp", op("-", z, let(draw, (kept,), reduction("max", [summed], z))))
        column, narrow = index(draw, 8, 24, 64), draw.pick("f16", "bf16")
        term = op("*", call(narrow, weights), draw.new_read(narrow, shuffled(draw, [summed, column])))
        let(draw, (kept, column), op("/", reduction("sum", [summed], term), reduction("sum", [summed], weights)))


def network(draw):
    """Three matrices in one sum."""
    m, k, inner, n = (index(draw, 1, 5, 16, 40, 72) for _ in range(4))
    dtype = draw.pick("f16", "bf16", "f32", "f64")
    a, b, c = (draw.new_read(dtype, shuffled(draw, pair)) for pair in ([m, k], [k, inner], [inner, draw.pick(m, n)]))
    term = op("*", op("*", a, b), c) if draw.chance(0.5) else op("*", a, op("*", b, c))
    let(draw, (m, n), reduction("sum", list(shuffled(draw, [k, inner])), term))


def convolution(draw):
    batch, channel, filter_ = index(draw, 1, 2, 3), index(draw, 1, 3, 8, 16, 32, 64), index(draw, 4, 8, 24, 64)
    rank, dtype, is_last = draw.pick(1, 2, 2, 2), operand_type(draw), draw.chance(0.5)
    places = [index(draw, *((40, 64, 130) if rank == 1 else (3, 4, 7, 8))) for _ in range(rank)]
    is_depthwise = draw.chance(0.2)
    taps = [index(draw, *((3, 4, 5, 5) if is_depthwise else (1, 2, 3, 3))) for _ in places]
    stride, gap = draw.pick(1, 1, 2), draw.pick(1, 1, 1, 2, -1)

    def arrange(first, channels, space):
        return [first, *space, channels] if is_last else [first, channels, *space]

    window = []
    for (place, extent), (tap, _) in zip(places, taps, strict=True):
        size = draw.extents[extent] * stride
        subscript = op("-", op("+", op("*", place, stride), op("*", tap, gap)), draw.pick(0, 1, 1))
        window.append((subscript, index(draw, size, size, size + 2, size - 1)[1]))
    dimensions = arrange(batch, channel, window)
    image = read(draw.parameter("input", dtype, [e for _, e in dimensions]), *(s for s, _ in dimensions))
    padded = call("pad", image, draw.pick(0, 0, 0, 1))
    weights = draw.new_read(dtype, [channel, *taps] if is_depthwise else arrange(filter_, channel, taps))
    total = reduction("sum", taps + [channel] * (not is_depthwise), op("*", padded, weights))
    let(draw, tuple(arrange(batch, channel if is_depthwise else filter_, places)), total)


def transposed_convolution(draw):
    batch, channel, filter_ = index(draw, 1, 2, 3), index(draw, 1, 3, 16, 32), index(draw, 1, 4, 24, 64)
    rank, dtype = draw.pick(1, 2, 2), operand_type(draw)
    places = [index(draw, *((39, 64, 130) if rank == 1 else (3, 7, 8, 16))) for _ in range(rank)]
    taps = [index(draw, 1, 2, 3, 3, 4) for _ in places]
    window, conditions = [], []
    for (place, extent), (tap, _) in zip(places, taps, strict=True):
        stride = draw.pick(2, 2, 2, 3, 4)
        at = op("+", op("-", place, op("*", tap, draw.pick(1, 1, 1, 2, 3, -1))), draw.pick(0, 1, 1, 2))
        window.append((op("//", at, stride), index(draw, draw.extents[extent] // stride + 1)[1]))
        conditions.append(op("==", op("%", at, stride), 0))
    dimensions = shuffled(draw, [batch, channel, *window])
    image = read(draw.parameter("input", dtype, [e for _, e in dimensions]), *(s for s, _ in dimensions))
    image, condition = call("pad", image, 0), op("and", *conditions) if rank > 1 else conditions[0]
    weights = draw.new_read(dtype, shuffled(draw, [channel, filter_, *taps]))
    if draw.chance(0.5):
        total = reduction("sum", [channel, *taps], op("*", image, weights), condition)
    else:
        total = reduction("sum", [channel, *taps], op("*", call("where", condition, image, 0), weights))
    let(draw, shuffled(draw, [batch, filter_, *places]), total)


PRODUCTS = [contraction, matrices, convolution] * 2 + [transposed_convolution, network]


def normalise(draw, x, outer, inner, scope):
    """Dependent reductions over the same terms, as in softmax and layer norm."""
    is_softmax = draw.chance(0.5)
    centre = let(draw, outer, reduction("max" if is_softmax else "mean", inner, x))
    offset = op("-", x, centre)
    weight = call("exp", offset) if is_softmax else op("*", offset, offset)
    total = let(draw, outer, reduction("sum" if is_softmax else "mean", inner, weight))
    if draw.chance(0.3):
        scope, value = outer, op("+", centre, call("log" if is_softmax else "sqrt", total))
    else:
        value = op("/", weight, total) if is_softmax else op("*", offset, call("rsqrt", op("+", total, 0.5)))
    output(draw, draw.pick("f16", "bf16", "f32"), scope, value)


def normalisation(draw):
    outer = draw.indices((), draw.pick(0, 1, 1, 2), 0.4)
    inner = draw.indices(outer, draw.pick(1, 1, 2), draw.pick(0.6, 1))
    scope = shuffled(draw, outer + inner)
    x = let(draw, scope, draw.expression("float", scope, draw.pick(0, 0, 1, 2)))
    normalise(draw, x, outer, inner, scope)


def output(draw, dtype, scope, value):
    draw.define(draw.parameter("output", dtype, [extent for _, extent in scope]), scope, value)


def own_maximum(draw):
    """An inexact product, which some launch may compute again, must still be equal to its maximum somewhere."""
    m, n, k = index(draw, 72, 256), index(draw, 130, 512, 512), index(draw, 56, 56, 100)
    dtype, other = draw.pick("f32", "f32", "f16", "bf16"), (draw.fresh("k"), n[1])
    left, right = (draw.new_read(dtype, [side, k]) for side in (m, n))
    draw.parameters[-2:] = [replace(p, is_rough=True, layout=0) for p in draw.parameters[-2:]]
    draw.open_ended += [m[1]] * draw.chance(0.7)
    s = let(draw, (m, n), reduction("sum", [k], op("*", left, right)))
    best = reduction(draw.pick("max", "min"), [other], read(s.head, m[0], other[0]))
    output(draw, "bool", (m,), Expr("claim", True, (reduction("any", [n], op("==", s, best)), s), (n,)))


def read_at_the_best(draw):
    """While a long row is being reduced, some threads hold no index yet."""
    m, n = draw.pick((index(draw, 1, 2), index(draw, 9000)), (index(draw, 24, 128), index(draw, 33, 2100)))
    best = reduction(draw.pick("argmax", "argmin"), [n], draw.new_read("f32", shuffled(draw, [m, n], 0.5)))
    output(draw, "i32", (m,), read(draw.parameter("input", "i32", [n[1]]), best))


def quantisation(draw):
    """Whole quotients, of which many lie halfway between two 8-bit floats."""
    m, n, dtype = index(draw, 8, 33), index(draw, 32, 130), draw.pick("f8e4m3", "f8e5m2")
    divisor = op("+", op("*", call("abs", draw.new_read("f32", draw.pick([m], [m, n]))), 4), op("+", m[0], 3))
    dividend = let(draw, (m, n), op("*", divisor, op("%", n[0], 32)))
    output(draw, dtype, (m, n), call(dtype, op("/", dividend, divisor)))


def wide_sum(draw):
    """Terms that fit in 32 bits, with a total that may not."""
    m, n = index(draw, 1, 5, 64), index(draw, 3, 72, 1031)
    term = op("*", draw.new_read(draw.pick("i8", "u8", "i16", "i32", "u32"), [m, n]), 1 << draw.pick(15, 22, 27))
    total = let(draw, (m,), reduction("sum", [n], term, *draw.filters((m,), (n,), 0.3)))
    output(draw, draw.pick("i32", "i64", "f64"), (m,), draw.pick(total, op("+", total, 1), op(">>", total, 20)))


HAZARDS = [own_maximum, read_at_the_best, quantisation, wide_sum]
