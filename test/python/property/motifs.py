"""Runs of statements that chance would seldom draw, and that the compiler has its own ways with."""

import functools
import math
from dataclasses import replace

from programs import Expr, as_expr, call, op, read, reduction


def index(draw, *sizes):
    extent = draw.fresh("N")
    draw.extents[extent] = draw.pick(*sizes)
    return draw.fresh("j"), extent


def blocks_of(draw, whole, size):
    """The subscript of an index's block, and an extent that counts the blocks. Its name starts with B."""
    if size > 1 and draw.later(0.7):
        is_whole = draw.extents[whole[1]] % size == 0
        return op("//", whole[0], size), draw.derived(
            op("//", whole[1] if is_whole else op("+", whole[1], size - 1), size), "B"
        )
    extent = draw.fresh("B")
    draw.extents[extent] = -(-draw.extents[whole[1]] // size)
    return op("//", whole[0], size), extent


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


def picked_by_key(draw, dtype, key, dimensions):
    """A read whose first subscript is data, and may be out of bounds."""
    stack = index(draw, 1, 3, 7)
    name = draw.parameter("input", dtype, [extent for _, extent in (stack, *dimensions)])
    return call("pad", read(name, key, *(subscript for subscript, _ in dimensions)), 0)


def attention(draw):
    """With any mask, scores and softmax, over keys that may be shared by heads or lie in pages."""
    h, i, j = index(draw, 1, 2, 4), index(draw, 1, 5, 64, 72, 136), index(draw, 24, 64, 130, 264)
    d, e, dtype = index(draw, 16, 24, 64), index(draw, 8, 32, 64), draw.pick("f16", "bf16", "bf16", "f32")
    if draw.extents[i[1]] * draw.extents[j[1]] > 10000:
        draw.extents[h[1]] = 1
    page = draw.pick(0, 0, 0, 8, 16)
    pages, slot = blocks_of(draw, j, page or 1), (op("%", j[0], page or 1), index(draw, page)[1])
    table = page and read(draw.parameter("input", "i32", [h[1], pages[1]]), h[0], pages[0])
    head = draw.pick(h, (op("//", h[0], 2), h[1]))

    def cache(depth):
        if page:
            return picked_by_key(draw, dtype, table, [slot, depth])
        dimensions = shuffled(draw, [head, j, depth])
        return read(draw.parameter("input", dtype, [n for _, n in dimensions]), *(s for s, _ in dimensions))

    score = op("*", reduction("sum", [d], op("*", draw.new_read(dtype, [h, i, d]), cache(d))), draw.pick(0.125, 0.25))
    if draw.chance(0.2):
        score = op("*", call("tanh", op("*", score, 0.25)), 4)
    if draw.chance(0.2):
        score = op("+", score, draw.new_read(draw.pick(dtype, "f32"), draw.pick([i, j], [h, j])))
    length = op("<", j[0], op("*", op("+", call("abs", draw.new_read("i32", [h])), 1), 19))
    mask = draw.pick((), (op("<=", j[0], i[0]),), (length,), draw.filters((h, i), (j,), 1))
    if mask and draw.later(0.4):
        hidden = draw.pick(call("where", *mask, score, -math.inf), op("+", score, call("where", *mask, 0, -math.inf)))
        score, mask = hidden, ()
    if mask and draw.chance(0.3):
        score, mask = call("where", *mask, score, -64), ()
    s, is_normal = let(draw, (h, i, j), score), draw.chance(0.3)
    level = let(draw, (h, i), reduction("logsumexp" if is_normal else "max", [j], s, *mask))
    weight = call("exp", op("-", s, call("max", level, -1000) if draw.chance(0.1) else level))
    if draw.chance(0.15):
        weight = call("where", op("<", call("random", 0, op("+", op("*", i[0], 512), j[0])), 0.5), weight, 0)
    value = reduction("sum", [j], op("*", call(dtype, weight), cache(e)), *mask)
    if not is_normal:
        value = op("/", value, call("max", reduction("sum", [j], weight, *mask), 0.5))
    let(draw, shuffled(draw, [h, i, e]), value)


def decoded_weights(draw):
    """Fields of words, with a table, a zero point or a scale for each group."""
    m, n, k = index(draw, 1, 1, 5, 16, 72), index(draw, 8, 64, 72, 130), index(draw, 64, 128, 128, 256, 72)
    dtype, (word, bits) = draw.pick("f16", "bf16"), draw.pick(("u8", 8), ("u8", 8), ("u16", 16), ("i32", 32))
    width = draw.pick(2, 4, 4, 4, 8)

    def by_blocks(element, size):
        dimensions = shuffled(draw, [n, blocks_of(draw, k, size)], 0.5)
        name = draw.parameter("input", element, [extent for _, extent in dimensions])
        return read(name, *(subscript for subscript, _ in dimensions))

    words, place = by_blocks(word, bits // width), op("%", k[0], bits // width)
    draw.parameters[-1] = replace(draw.parameters[-1], is_rough=True)
    place = draw.pick(place, place, op("-", bits // width - 1, place))
    code, group = op("&", op(">>", words, op("*", place, width)), (1 << width) - 1), draw.pick(16, 32, 64, 128)
    weight = draw.pick(
        lambda: op("-", code, 1 << width - 1),
        lambda: op("-", code, by_blocks("u8", group)),
        lambda: read(draw.parameter("input", draw.pick("f32", dtype), [index(draw, 1 << width)[1]]), code),
        lambda: call("from_bits", "f4e2m1", code),
    )()
    if draw.chance(0.8):
        weight = op("*", weight, by_blocks(draw.pick(dtype, "f32"), group))
    let(draw, (m, n), reduction("sum", [k], op("*", draw.new_read(dtype, [m, k]), call(dtype, weight))))


def scaled_blocks(draw):
    """Bytes, with scales for blocks of the depth or with zero points."""
    m, n, k = index(draw, 5, 64, 136), index(draw, 8, 64, 130), index(draw, 128, 256)
    dtype, size = draw.pick("f8e4m3", "f8e4m3", "i8", "u8", "bf16"), draw.pick(32, 64, 128)
    factors = [draw.new_read(dtype, [side, k]) for side in (m, n)]
    if dtype == "u8":
        factors = [
            op("-", factor, draw.pick(3, draw.new_read("u8", [side])))
            for factor, side in zip(factors, (m, n), strict=True)
        ]
    block, blocks = blocks_of(draw, k, size)
    for place, extent in draw.some([m, n], 0.3 if dtype == "u8" else 0.8):
        factors.append(read(draw.parameter("input", "f32", [extent, blocks]), place, block))
    term = functools.reduce(lambda a, b: op("*", a, b), shuffled(draw, factors, 0.5))
    output(draw, draw.pick("f32", "bf16"), (m, n), reduction("sum", [k], term))


def grouped(draw):
    """A product whose rows each pick their weights, perhaps a second by the same key, or the weights' gradient."""
    m, n, k = index(draw, 1, 16, 72, 260), index(draw, 16, 64, 72), index(draw, 16, 40, 64)
    dtype, key = draw.pick("f16", "bf16", "bf16", "f32"), draw.new_read(draw.pick("i32", "i64", "u8"), [m])
    x = draw.new_read(dtype, shuffled(draw, [m, k], 0.1))
    if draw.chance(0.3):
        expert, term = index(draw, 1, 3, 7), op("*", draw.new_read(dtype, [m, n]), x)
        let(draw, (expert, n, k), reduction("sum", [m], term, op("==", key, expert[0])))
        return
    y = let(draw, (m, n), reduction("sum", [k], op("*", x, picked_by_key(draw, dtype, key, shuffled(draw, [n, k])))))
    if draw.chance(0.3):
        last = index(draw, 16, 64)
        let(draw, (m, last), reduction("sum", [n], op("*", call(dtype, y), picked_by_key(draw, dtype, key, [last, n]))))


def layers(draw):
    """Enough of them to be cut into regions, of which some are equal."""
    m, width, dtype = index(draw, 1, 8, 72), index(draw, 8, 16, 40), draw.pick("f16", "bf16", "f32")
    n, k = width, (draw.fresh("k"), width[1])
    stream = draw.new_read(dtype, [m, n])
    steps = [draw.pick("product", "product", "centre", "scan", "flip") for _ in range(draw.pick(2, 3))]
    for step in steps * 4:
        along = read(stream.head, m[0], k[0])
        if step == "product":
            change = reduction("sum", [k], op("*", call(dtype, along), draw.new_read(dtype, shuffled(draw, [n, k]))))
        elif step == "flip":
            change = read(stream.head, m[0], op("-", op("-", n[1], 1), n[0]))
        else:
            change = reduction("max", [k], along, *[op("<=", k[0], n[0])] * (step == "scan"))
        # Small whole numbers stay exact, however many layers there are.
        wrapped = op("%", call("i32", call("floor", op("-", stream, change))), 5)
        stream = let(draw, (m, n), call(dtype, op("-", wrapped, 2)))


PRODUCTS = [contraction, matrices, convolution] * 2 + [transposed_convolution, network]
PRODUCTS += [attention, attention, decoded_weights, scaled_blocks, grouped, layers]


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


def short_indices(draw, count, volume):
    indices = []
    for left in range(count, 0, -1):
        indices.append(
            index(draw, *(n for n in (1, 2, 2, 2, 2, 3, 3, 4, 5, 8) if n <= max(1, volume / 1.7 ** (left - 1))))
        )
        volume /= draw.extents[indices[-1][1]]
    return shuffled(draw, indices, 1)


def high_rank(draw):
    """Many short dimensions, which are permuted, broadcast, reduced or scattered to."""
    scope = short_indices(draw, draw.pick(7, 9, 12, 14, 16, 16), draw.pick(2000, 20000, 70000))
    kind = draw.pick("float", "float", "float", "int", "complex")
    dtype = {"float": draw.pick("f16", "f32"), "int": "i32", "complex": "c64"}[kind]
    value = draw.new_read(dtype, shuffled(draw, scope, 0.7))
    if draw.chance(0.6):
        value = op(draw.pick("+", "*"), value, draw.expression(kind, scope, draw.pick(0, 1)))
    inner = shuffled(draw, scope, 0.7)[: draw.pick(1, 2, 5, 7, len(scope))]
    outer = tuple(each for each in scope if each not in inner)
    if draw.chance(0.4):
        name = "sum" if kind == "complex" else draw.pick("sum", "sum", "max", "mean")
        let(draw, outer, reduction(name, inner, value, *draw.filters(outer, inner, 0.2)))
    elif kind == "float" and draw.chance(0.3):
        normalise(draw, let(draw, scope, value), outer, inner, scope)
    elif draw.chance(0.25):
        key, update = draw.new_read("i32", scope[:1]), draw.pick("=", "+=")
        name = draw.parameter("inout", dtype, [index(draw, 2, 3)[1], *(extent for _, extent in scope[1:])])
        draw.define(name, scope, value, update=update, subscripts=(key, *(as_expr(i) for i, _ in scope[1:])))
    else:
        output(draw, dtype, scope, value)


def high_rank_product(draw):
    """A contraction with several indices in each group, and their dimensions in any order."""
    rows, columns, depth = (short_indices(draw, draw.pick(2, 4, 5, 7), draw.pick(16, 48, 80)) for _ in range(3))
    batch, dtype = short_indices(draw, draw.pick(0, 0, 1, 2), 4), draw.pick(operand_type(draw), "f16", "c64")
    left, right = (draw.new_read(dtype, shuffled(draw, batch + side + depth, 0.6)) for side in (rows, columns))
    let(draw, shuffled(draw, batch + rows + columns, 0.6), reduction("sum", depth, op("*", left, right)))


def heads(draw):
    """A dimension of `H * D`, which is read or written by its two indices."""
    m, h, d, dtype = index(draw, 1, 5, 72), index(draw, 1, 3, 4), index(draw, 1, 5, 16, 64), operand_type(draw)
    flat = draw.fresh("j"), draw.derived(op("*", h[1], d[1]))
    if draw.chance(0.3):
        x = read(
            draw.parameter("input", dtype, [m[1], h[1], d[1]]), m[0], op("//", flat[0], d[1]), op("%", flat[0], d[1])
        )
        n = index(draw, 8, 40)
        let(draw, (m, n), reduction("sum", [flat], op("*", x, draw.new_read(dtype, shuffled(draw, [n, flat])))))
        return
    x = read(draw.parameter("input", dtype, [m[1], flat[1]]), m[0], op("+", op("*", h[0], d[1]), d[0]))
    if draw.chance(0.5):
        n = index(draw, 8, 40)
        let(draw, (h, m, n), reduction("sum", [d], op("*", x, draw.new_read(dtype, shuffled(draw, [n, d])))))
    else:
        normalise(draw, let(draw, (m, h, d), op("*", x, draw.new_read("f32", [d]))), (m, h), (d,), (m, h, d))


def segments(draw):
    """Ranges between `B + 1` offsets, which may be empty, overlap or leave the tensor."""
    b, j, d = index(draw, 0, 1, 7, 130), index(draw, 5, 64, 300), index(draw, 1, 8, 33)
    offsets = draw.parameter("input", draw.pick("i32", "i64"), [draw.derived(op("+", b[1], 1))])
    first, last = (op("*", read(offsets, at), draw.extents[j[1]] // 7 + 1) for at in (b[0], op("+", b[0], 1)))
    kept = op("and", op("<=", first, j[0]), op("<", j[0], last))
    term = draw.new_read(operand_type(draw), shuffled(draw, [j, d]))
    let(draw, (b, d), reduction(draw.pick("sum", "sum", "max", "argmin"), [j], term, kept))


def valid_window(draw):
    """A convolution without padding, with a formula for the length of its input or of its result."""
    c, k, r, stride = index(draw, 1, 3, 16), index(draw, 4, 24), index(draw, 1, 2, 3, 5), draw.pick(1, 1, 2)
    p, dtype = index(draw, 5, 40, 130), operand_type(draw)
    if draw.chance(0.5):
        length = draw.derived(op("+", op("*", op("-", p[1], 1), stride), r[1]))
    else:
        length, p = p[1], (p[0], draw.derived(op("+", op("//", op("-", p[1], r[1]), stride), 1)))
    dimensions = shuffled(draw, [c, (op("+", op("*", p[0], stride), r[0]), length)], 1)
    image = read(draw.parameter("input", dtype, [e for _, e in dimensions]), *(s for s, _ in dimensions))
    weights = draw.new_read(dtype, shuffled(draw, [k, c, r]))
    let(draw, shuffled(draw, [k, p], 1), reduction("sum", [c, r], op("*", image, weights)))


SHAPES = [high_rank, high_rank, high_rank, high_rank_product, high_rank_product, heads, segments, valid_window]
