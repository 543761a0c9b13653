"""The joining functions, with each option and each way to spell an argument."""

from functools import partial

import numpy as np
import torch

import catenate as ct


def options(lib, rows):
    xp, join = lib.module, lib.join
    pixels, floats = [lib.array(rows, 48, dtype="u1") for _ in range(3)], [lib.array(rows, 48) - 50 for _ in range(3)]
    scale = np.float32(1 / 255) if xp is np else 1 / 255
    relu = (lambda y: np.maximum(y, 0, out=y)) if xp is np else torch.relu_
    yield (
        "uint8 to scaled float32",
        lambda: ct.concat(pixels, 1, dtype="float32", scales=1 / 255),
        lambda: join(pixels, 1) * scale,
    )
    yield "join + ReLU", lambda: ct.concat(floats, 1, clip=(0, None)), lambda: relu(join(floats, 1))
    yield "shifts", lambda: ct.concat(floats, 1, shifts=2.5), lambda: join(floats, 1).__iadd__(2.5)
    for name, factors in [("a list", [0.5, 2.0, 3.0]), ("an array", np.array([0.5, 2.0, 3.0]))]:
        yield (
            f"scales as {name}",
            partial(ct.concat, floats, 1, scales=factors),
            lambda: join([x * k for x, k in zip(floats, (0.5, 2.0, 3.0))], 1),
        )
    for dtype in (xp.float64, xp.float16):
        usual = partial(join, floats, dtype=dtype) if xp is np else lambda dtype=dtype: join(floats).to(dtype)
        yield (
            f"dtype={np.dtype(dtype).name if xp is np else str(dtype)[6:]}",
            partial(ct.concat, floats, dtype=dtype),
            usual,
        )
    mixed = [pixels[0], *floats[1:]]
    yield "mixed dtypes", lambda: ct.concat(mixed, 1), lambda: join(mixed, 1)
    yield (
        "axis=None",
        lambda: ct.concat(floats, None),
        partial(join, floats, None) if xp is np else lambda: join([x.view(-1) for x in floats]),
    )
    yield (
        "order=F",
        lambda: ct.concat(floats, order="F"),
        lambda: join([x.T for x in floats], 1).T if xp is torch else np.asfortranarray(join(floats)),
    )
    images = [x.reshape(-1, 3, 4, 4) for x in floats]
    last = (
        (lambda y: np.ascontiguousarray(y.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2))
        if xp is np
        else partial(torch.Tensor.contiguous, memory_format=torch.channels_last)
    )
    yield "order=channels_last", lambda: ct.concat(images, 1, order="channels_last"), lambda: last(join(images, 1))
    uneven = [floats[0], floats[1][:, :30], floats[2][:, :7]]

    def pad():
        padded = xp.zeros((3 * rows, 48), dtype=xp.float32)
        for index, x in enumerate(uneven):
            padded[index * rows : (index + 1) * rows, : x.shape[1]] = x
        return padded

    yield "pad", lambda: ct.concat(uneven, pad=0), pad
    yield "a new Pad", lambda: ct.concat(uneven, pad=ct.Pad(0, multiple_of=8)), pad
    yield (
        "broadcast a scalar",
        lambda: ct.concat([floats[0], 1.0], 1, broadcast=True),
        lambda: join([floats[0], xp.ones((rows, 1), dtype=xp.float32)], 1),
    )
    row = floats[1][:1]
    yield (
        "broadcast a row",
        lambda: ct.concat([floats[0], row], 1, broadcast=True),
        lambda: join([floats[0], xp.broadcast_to(row, (rows, 48))], 1),
    )
    whole = join(floats)
    halves = [whole[:rows], whole[rows:]]
    yield "copy=False, beside a copy", lambda: ct.concat(halves, copy=False), lambda: join(halves)
    yield "copy=None, where it must copy", lambda: ct.concat(floats, copy=None), lambda: join(floats)
    yield "out", lambda: ct.concat(floats, out=whole), lambda: join(floats, out=whole)
    yield (
        "out that is the inputs",
        lambda: ct.concat(halves[::-1], out=whole)[:0],
        lambda: whole.__setitem__(..., join(halves[::-1])) or whole[:0],
    )


def spellings(lib, rows):
    xp, join, floats = lib.module, lib.join, [lib.array(rows, 48) for _ in range(3)]
    columns = [lib.copy(x[:, 0]) for x in floats]
    for name in ("stack", "hstack", "vstack", "dstack", "column_stack"):
        yield name, partial(getattr(ct, name), columns), partial(getattr(xp, name), columns)
    axis = np.int64(1)
    yield "a NumPy integer as the axis", lambda: ct.concat(floats, axis), lambda: join(floats, axis)
    if xp is torch:
        empty = torch.empty(0)
        yield (
            "an empty vector among matrices",
            lambda: ct.concat([empty, *floats], 1),
            lambda: join([empty, *floats], 1),
        )
        yield "an empty out", lambda: ct.concat(floats, out=torch.empty(0)), lambda: join(floats, out=torch.empty(0))
        return
    listed, cube = [x[:1000, 0].tolist() for x in floats], np.stack(floats)
    yield "Python lists", lambda: ct.concat(listed), lambda: join(listed)
    yield "an array as the list", lambda: ct.concat(cube, 1), lambda: join(cube, 1)
    scalars = [np.float32(1), columns[0], np.float32(2)]
    yield "NumPy scalars in hstack", lambda: ct.hstack(scalars), lambda: np.hstack(scalars)
    for name, dtypes in {
        "strings": ["U8"] * 3,
        "strings of several lengths": ["U4", "U8", "U6"],
        "records": ["i4, f8"] * 3,
        "times": ["M8[s]"] * 3,
        "swapped bytes": [">f4"] * 3,
        "objects": ["O"] * 3,
    }.items():
        own = [x.astype("i4").astype(dtype) for x, dtype in zip(columns, dtypes)]
        yield name, partial(ct.concat, own), partial(join, own)
    mapped = [x.view(np.memmap) for x in floats]
    yield "memory maps", lambda: ct.concat(mapped), lambda: join(mapped)
    masked = [np.ma.masked_less(x, 50) for x in floats]
    yield "masked arrays", lambda: ct.concat(masked), lambda: np.ma.concatenate(masked)
    yield "masked arrays, stacked", lambda: ct.stack(masked), lambda: np.ma.stack(masked)
    yield (
        "masked arrays, split",
        lambda: ct.split(masked[0], parts=2),
        lambda: [x.copy() for x in np.array_split(masked[0], 2)],
    )


def splits(lib, rows):
    floats, sizes = [lib.array(rows, 48) for _ in range(3)], [48] * 3
    whole, outs = lib.join(floats, 1), [lib.copy(x) for x in floats]
    cut, points = lambda: lib.cut(whole, sizes, 1), np.array([48, 96])
    yield "split by sizes", lambda: ct.split(whole, sizes=sizes, axis=1), cut
    yield "split into parts", lambda: ct.split(whole, parts=3, axis=1), cut
    yield "split at a list", lambda: ct.split(whole, at=[48, 96], axis=1), cut
    yield "split at an array", lambda: ct.split(whole, at=points, axis=1), cut
    wide = lib.module.float64
    yield (
        "split with dtype",
        lambda: ct.split(whole, parts=3, axis=1, dtype=wide),
        lambda: [lib.cast(whole[:, i : i + 48], wide) for i in (0, 48, 96)],
    )

    def into(targets, operation):
        return [x if x is None else operation(x, whole[:, 48 * i : 48 * i + 48]) for i, x in enumerate(targets)]

    def assign(x, values):
        x[...] = values
        return x

    some = [outs[0], None, outs[2]]
    yield "split into out", lambda: ct.split(whole, parts=3, axis=1, out=outs), lambda: into(outs, assign)
    yield "split that skips a piece", lambda: ct.split(whole, parts=3, axis=1, out=some), lambda: into(some, assign)
    cube = whole.reshape(rows, 3, 48)
    yield "unstack", lambda: ct.unstack(cube, 1), lambda: [lib.copy(cube[:, i]) for i in range(3)]
    specs, zeros = [ct.Spec(x.shape, x.dtype) for x in floats], whole * 0
    yield "concat_grad", lambda: ct.concat_grad(whole, floats, 1), cut
    yield "concat_grad of Specs", lambda: ct.concat_grad(whole, specs, 1), cut
    yield (
        "concat_grad with add",
        lambda: ct.concat_grad(zeros, floats, 1, out=outs, req="add"),
        lambda: [x.__iadd__(zeros[:, 48 * i : 48 * i + 48]) for i, x in enumerate(outs)],
    )
    requests = ["write", "null", "write"]
    yield (
        "concat_grad with null",
        lambda: ct.concat_grad(whole, floats, 1, req=requests),
        lambda: [lib.copy(whole[:, :48]), None, lib.copy(whole[:, 96:])],
    )


def plans(lib, rows):
    floats = [lib.array(rows, 48) for _ in range(3)]
    whole, usual = lib.join(floats, 1), lambda: lib.join(floats, 1)
    plan, scaled = ct.plan(floats, 1), ct.plan(floats, 1, scales=0.5)
    yield "a plan", lambda: plan(floats), usual
    yield "a plan of open lengths", partial(ct.plan([ct.Spec((rows, None), whole.dtype)] * 3, 1), floats), usual
    yield "a tuned plan", partial(ct.plan(floats, 1, tune=True), floats), usual
    yield "a plan with launch=per_input", partial(ct.plan(floats, 1, launch="per_input"), floats), usual
    yield "a bound plan", plan.bind(floats, lib.copy(whole)), lambda: lib.join(floats, 1, out=whole)
    yield "plan.backward", lambda: plan.backward(whole, floats), lambda: lib.cut(whole, [48] * 3, 1)
    yield (
        "plan.backward through scales",
        lambda: scaled.backward(whole, floats),
        lambda: [whole[:, i : i + 48] * 0.5 for i in (0, 48, 96)],
    )

    def slots():
        result = lib.module.empty((rows, 144), dtype=whole.dtype)
        return result, [result[:, i : i + 48] for i in (0, 48, 96)]

    shapes = [(rows, 48)] * 3
    yield "slots", lambda: ct.slots(shapes, 1, like=whole)[0][:0], lambda: slots()[0][:0]
