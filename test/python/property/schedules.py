"""Picks schedules, and edits them at random as someone might by hand, which may well break a rule."""

import re

FLAGS = ["true", "false"]
STAGINGS = ["none", "threads", "tma"]
OPTIONS = {
    "isaac-normalize": {"share-window": FLAGS, "factor": FLAGS},
    "isaac-index": {"waste": [0, 1, 1000], "rows": [16, 64, 128], "gather": FLAGS, "group": [2, 8, 64]},
    "isaac-recognize": {"products": FLAGS, "online": FLAGS},
    "isaac-rewrite": {
        "split-f32": FLAGS,
        "band": FLAGS,
        "fold-taps": FLAGS,
        "repack": ["lhs", "rhs", "both"],
        "parts": [2, 3, "1,4", "7,2,2", 300],
    },
    "isaac-fuse": {"rows": FLAGS, "nest": FLAGS, "chain": FLAGS},
    "isaac-tile": {
        "prefetch": [0, 1, 4],
        "band": [1, 2, 3],
        "resident": [0, 1, 3],
        "cluster": [1, 2, 3, 4],
        "split": [1, 2, 3, 8],
        "interleave": [1, 4, 32],
        "early-reads": FLAGS,
        "lookahead": [0, 1, 7],
        "realign": ["true"],
    },
    "isaac-assign-layouts": {
        "wgmma": FLAGS,
        "swap": FLAGS,
        "shuffle": FLAGS,
        "warps": ["1,1", "2,2", "4,1", "4,2", "8,1"],
        "occupancy": [2, 4],
    },
    "isaac-promote-shared": {
        "reads": STAGINGS,
        "writes": STAGINGS,
        "chunks": [2, 3, 4],
        "lhs-in-registers": FLAGS,
        "raw": FLAGS,
        "spans": FLAGS,
        "epilogue": FLAGS,
    },
    "isaac-pipeline": {"stages": [1, 2, 3, 5], "teams": [1, 2], "copiers": [0, 1, 4], "overlap": FLAGS},
}


def pick(schedules, place):
    """The first at 0. Each family that differs in more than numbers gets a like share up to 1."""
    families = {}
    for schedule in schedules:
        families.setdefault(re.sub(r"[\d,]+", "", schedule), []).append(schedule)
    number, within = divmod(place * len(families), 1)
    family = list(families.values())[int(number)]
    return family[int(within * len(family))]


def parse(text):
    passes = re.findall(r"([\w-]+)(?:\{([^}]*)\})?", text)
    return [(name, dict(option.split("=") for option in options.split())) for name, options in passes]


def spell(passes):
    return ",".join(f"{name}{{{' '.join(f'{k}={v}' for k, v in options.items())}}}" for name, options in passes)


def numbers(values):
    return ",".join(map(str, values))


def retile(tile, layout, random):
    """New sizes for a launch, and where it has no product, threads that fit them."""
    sizes = [int(size) for size in str(tile["sizes"]).split(",")]
    if "warps" in layout:
        axis = random.randrange(len(sizes))
        sizes[axis] = max(1, int(sizes[axis] * random.choice([0.25, 0.5, 0.5, 1.5, 2])))
    else:
        threads = [random.choice([1, 1, 2, 3, 4, 8] + [32, 48] * (len(sizes) < 3)) for _ in sizes]
        runs = [random.choice([1, 1, 1, 2, 3, 4] + [8] * (len(sizes) < 3)) for _ in sizes]
        sizes = [t * r * random.choice([1, 1, 1, 2]) for t, r in zip(threads, runs, strict=True)]
        order = random.sample(range(len(sizes)), len(sizes))
        layout.update(threads=numbers(threads), runs=numbers(runs), order=numbers(order))
    tile["sizes"] = numbers(sizes)


def edit(text, random):
    if regions := list(re.finditer(r"passes=\{((?:[^{}]|\{[^{}]*\})+)\}", text)):
        region = random.choice(regions)
        return text[: region.start(1)] + edit(region[1], random) + text[region.end(1) :]
    passes = parse(text)
    for _ in range(random.choice([1, 1, 2, 3])):
        tiles = [i for i, (name, options) in enumerate(passes[:-1]) if name == "isaac-tile" and "sizes" in options]
        place, draw = random.randrange(len(passes)), random.random()
        name, options = passes[place]
        if draw < 0.35 and tiles:
            place = random.choice(tiles)
            retile(passes[place][1], passes[place + 1][1], random)
        elif draw < 0.5 and tiles:
            place = random.choice(tiles)
            launch = {"launch": passes[place][1].get("launch", -1)}
            staging = {
                "reads": random.choice(STAGINGS),
                "writes": random.choice(STAGINGS),
                "spans": random.choice(FLAGS),
            }
            added = [("isaac-promote-shared", launch | staging), ("isaac-pipeline", launch)]
            passes[place + 2 : place + 2] = added[: 2 if staging["reads"] == "tma" else random.choice([1, 2])]
        elif draw < 0.85:
            name, options = random.choice([p for p in passes[place:] if p[0] in OPTIONS] or [("isaac-fuse", {})])
            option = random.choice(list(OPTIONS[name]))
            options[option] = random.choice(OPTIONS[name][option])
        elif draw < 0.88 and options:
            options[random.choice(list(options))] = random.choice([0, -1, 1000, 2**31, 2**62])
        else:
            foreign = random.choice([*OPTIONS, "isaac-combine", "cse", "canonicalize"])
            moved = random.choice([(name, dict(options)), (foreign, {})])
            if random.random() < 0.5 and len(passes) > 1:
                del passes[place]
            if random.random() < 0.7:
                passes.insert(random.randrange(len(passes) + 1), moved)
    return spell(passes)
