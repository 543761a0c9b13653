"""Seeded random calls, each checked against the arrays' own library or against the option's definition."""

import contextlib
import functools
import itertools
import math
import random

import numpy as np
from support import assert_same, noise

import catenate as ct
from catenate.backends.cpu.job import LIMITS

DTYPES = [np.dtype(name) for name in ("u1", "f4", "f2", "i8", "f8", "i2", "i4", "i1", "?", "c8", "c16")]
NUMPY_DTYPES = [np.dtype(name) for name in ("V3", "S5", "U3", "M8[s]", ">i4", "u2", "i2,f4")]
CAST_DTYPES = DTYPES[:5]  # each pair of them compiles a routine, so they are few
EXTENTS = [0, *[1, 2, 3] * 5, 4, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 129, 257]
COUNTS = [1, *[2, 3] * 6, 4, 4, 5, 8, 9, 17, 40]
GUARD_BYTES, GUARD = 128, 0xA5
_STOCK_BYTES = 1 << 20


@contextlib.contextmanager
def tiny_caches():
    """Brings threads and non-temporal stores down to small arrays. Leaving the settings restores the limits."""
    with ct.settings(threads=3):
        LIMITS.first_cache, LIMITS.own_cache, LIMITS.last_cache = 256, 4096, 2048
        yield


@functools.cache
def _stock(dtype, tame):
    """What inputs are cut from: random bits, or `tame` numbers that any cast and any sum keeps defined."""
    rng, count = np.random.default_rng(1), _STOCK_BYTES // dtype.itemsize
    return (rng.random(count) * 100).astype(dtype) if tame else noise(rng, (count,), dtype)


class Destination:
    """A strided `out` amid guard bytes, and a twin for the oracle to write."""

    def __init__(self, calls, shape, dtype, start=None):
        strides, first, span = calls.layout(shape)
        slack = calls.random.choice([0, 0, 1, 3, 16]) * (dtype.itemsize if calls.torch else 1)
        self.memory = np.full(span * dtype.itemsize + slack + 2 * GUARD_BYTES, GUARD, np.uint8)
        place = GUARD_BYTES + slack + first * dtype.itemsize, [stride * dtype.itemsize for stride in strides]
        array = np.ndarray(shape, dtype, self.memory, *place)
        if start is not None:
            array[...] = start
        self.out, self.twin_memory = calls.wrap(array), self.memory.copy()
        self.twin = np.ndarray(shape, dtype, self.twin_memory, *place)

    def check(self, expected):
        self.twin[...] = expected
        assert self.memory.tobytes() == self.twin_memory.tobytes()


class RandomCalls:
    """`torch` is that module or None for NumPy. With `elements`, long axes make an input about that large."""

    def __init__(self, seed, torch=None, elements=None):
        self.random, self.torch, self.elements = random.Random(seed), torch, elements
        self.library = torch or np
        self.dtypes = DTYPES if torch else DTYPES + NUMPY_DTYPES
        self.kinds = [self.plain_join] * 6 + [self.join_with_options] * 3 + [self.split] * 3
        self.kinds += [self.unstack, self.gradient, self.gradient]

    def run(self, count):
        for number in range(count):
            self.last = None
            try:
                self.random.choice(self.kinds)()
            except Exception as error:
                error.add_note(f"call {number}: {self.last}")
                raise

    def call(self, function, arrays, *arguments, **options):
        self.last = _Description(function, arrays, arguments, options)
        return function(arrays, *arguments, **options)

    def chance(self, probability):
        return self.random.random() < probability

    def wrap(self, array):
        return self.torch.from_numpy(array) if self.torch else array

    def unwrap(self, array):
        return array.numpy() if self.torch else array

    def own_dtype(self, dtype):
        return getattr(self.torch, dtype.name) if self.torch else dtype

    def shape(self, least_rank=1):
        shape = self.random.choices(EXTENTS, k=max(least_rank, self.random.choice([0, 1, 2, 2, 2, 3, 3, 4, 5])))
        while math.prod(filter(None, shape)) > 1500:
            shape[shape.index(max(shape))] = self.random.choice([1, 2, 3])
        if self.elements and shape:
            shape[self.random.randrange(len(shape))] *= self.elements // math.prod(filter(None, shape))
        return shape

    def count(self):
        return self.random.randint(1, 4) if self.elements else self.random.choice(COUNTS)

    def length(self, extent):
        """Along the joined axis, for inputs modelled on one of this extent."""
        return self.random.choice([extent, extent, self.random.randint(0, extent + 2)])

    def layout(self, shape, may_repeat=False):
        """Strides, the first element's place and the span, all in elements."""
        order, strides, first, span = list(range(len(shape))), [0] * len(shape), 0, 1
        if self.chance(0.25):
            self.random.shuffle(order)
        is_rough = self.chance(0.3)
        for k in reversed(order):
            step = self.random.choice([1, 1, 1, 2, 1 if self.torch else -1, int(not may_repeat)]) if is_rough else 1
            strides[k] = span * step
            first -= min(0, strides[k]) * max(shape[k] - 1, 0)
            span *= max(shape[k] * abs(step), 1) + (is_rough and self.chance(0.2))
        return strides, first, span

    def array(self, shape, dtype, tame=False):
        strides, first, span = self.layout(shape, may_repeat=True)
        stock = _stock(dtype, tame)
        if span > len(stock):
            stock = np.resize(stock[:-1], span)
        start = (first + self.random.randint(0, len(stock) - span)) * dtype.itemsize
        return np.ndarray(shape, dtype, stock, start, [stride * dtype.itemsize for stride in strides])

    def shapes_to_join(self, shape, axis, count):
        shapes = [list(shape) for _ in range(count)]
        for each in shapes if axis is not None else ():
            each[axis] = self.length(shape[axis])
        return shapes

    def plain_join(self):
        """With nothing but what the library's own function takes, and now and then a misfit that both refuse."""
        name = self.random.choice(
            ["concatenate"] * 5 + ["stack", "stack", "hstack", "vstack", "dstack", "column_stack"]
        )
        shape, options = self.shape(name == "concatenate"), {}
        rank = len(shape)
        if name in ("concatenate", "stack"):
            options["axis"] = self.random.randint(-rank - (name == "stack"), rank - (name != "stack"))
            axis = options["axis"] if name == "concatenate" else None
            if name == "concatenate" and not self.torch and self.chance(0.1):
                options["axis"] = None
        else:
            axis = {"hstack": int(rank > 1), "vstack": 0 if rank > 1 else 9, "dstack": 2, "column_stack": 1}[name]
            axis = axis if axis < rank else None
        shapes = self.shapes_to_join(shape, axis, self.count())
        if rank and self.chance(0.02):
            shapes[-1][self.random.randrange(rank)] += 1
        mixed, dtype = self.chance(0.15), self.random.choice(self.dtypes)
        arrays = [self.wrap(self.array(s, self.random.choice(CAST_DTYPES) if mixed else dtype, mixed)) for s in shapes]
        try:
            expected = self.unwrap(getattr(self.library, name)(arrays, **options))
        except (ValueError, RuntimeError) as refusal:
            return self.check_refusal(type(refusal), getattr(ct, name), arrays, options)
        self.check_join(getattr(ct, name), arrays, options, expected, takes_out="axis" in options)

    def check_refusal(self, kind, function, arrays, options):
        try:
            self.call(function, arrays, **options)
        except kind:
            return
        raise AssertionError("the library refuses this call")

    def check_join(self, function, arrays, options, expected, takes_out=True, order=True):
        if function is ct.concat and self.chance(0.005):
            plan = ct.plan(arrays, **options)
            function, takes_out, options = plan, takes_out and "dtype" not in options, {}
            plan(arrays)  # the second call is the compiled one
        if takes_out and expected.size and self.chance(0.4):
            destination = Destination(self, expected.shape, expected.dtype)
            options.pop("dtype", None)
            assert self.call(function, arrays, out=destination.out, **options) is destination.out
            destination.check(expected)
        else:
            assert_same(self.unwrap(self.call(function, arrays, **options)), expected, order)

    def join_with_options(self):
        stacks, shape = self.chance(0.3), self.shape()
        rank = len(shape) + stacks
        axis = self.random.randrange(rank)
        shapes = self.shapes_to_join(shape, None if stacks else axis, min(self.count(), 5))
        options, fitting = {"axis": axis}, self.random.choice(["pad", "broadcast", None])
        for each, k in itertools.product(shapes if fitting else (), range(len(shape))):
            if (stacks or k != axis) and self.chance(0.3):
                each[k] = 1 if fitting == "broadcast" else self.random.randint(0, each[k])
        arrays = [self.array(each, self.random.choice(CAST_DTYPES), tame=True) for each in shapes]
        dtype = self.random.choice(CAST_DTYPES)
        options["dtype"], options["casting"] = self.own_dtype(dtype), "unsafe"
        pieces = self.arithmetic(arrays, dtype, options) if self.chance(0.5) else self.cast(arrays, dtype)
        pieces = [np.expand_dims(piece, axis) for piece in pieces] if stacks else pieces
        if fitting:
            pieces = getattr(self, fitting)(pieces, axis, options)
        expected = np.concatenate(pieces, axis)
        order = options["order"] = self.random.choice(["K", "C", "F", "channels_last"][: 3 + (rank > 2)])
        if order == "channels_last":
            expected = np.moveaxis(np.moveaxis(expected, 1, -1).copy(), -1, 1)
        else:
            expected = expected.copy(order)
        function = ct.stack if stacks else ct.concat
        self.check_join(function, list(map(self.wrap, arrays)), options, expected, order=order != "K")

    def cast(self, arrays, dtype):
        return [self.unwrap(self.wrap(x).to(self.own_dtype(dtype))) if self.torch else x.astype(dtype) for x in arrays]

    def arithmetic(self, arrays, dtype, options):
        """The factors are fractions, so the definition is the one in floating point."""
        one_each = self.chance(0.1)
        scales = self.random.choices([0.5, -1.25, 3.3], k=len(arrays) if one_each else 1)
        options["scales"] = scales if one_each else scales[0]
        shift, (low, high) = self.random.choice([(0, (None, None)), (-7.5, (-20.5, 260.25))])
        if shift:
            options["shifts"], options["clip"] = shift, (low, high)
        pieces = []
        for x, scale in zip(arrays, itertools.cycle(scales)):
            work = np.float64 if 8 in (x.itemsize, dtype.itemsize) else np.float32
            y = x.astype(work) * work(scale)
            y = np.minimum(np.maximum(y + work(shift), work(low)), work(high)) if shift else y
            if dtype.kind == "u":
                y = np.minimum(np.maximum(y, 0), 255)
            pieces.append((y if dtype.kind == "f" else np.rint(y)).astype(dtype))
        return pieces

    def pad(self, pieces, axis, options):
        side = self.random.choice(["start", "end"])
        multiple = self.random.choice([1, 1, 4]) if pieces[0].ndim < 4 else 1
        options["pad"] = 7 if (side, multiple) == ("end", 1) else ct.Pad(7, side=side, multiple_of=multiple)
        largest = [-(-max(extents) // multiple) * multiple for extents in zip(*(x.shape for x in pieces))]
        padded = [np.full([*largest[:axis], x.shape[axis], *largest[axis + 1 :]], 7, x.dtype) for x in pieces]
        for room, x in zip(padded, pieces):
            starts = [(whole - own) * (side == "start") for whole, own in zip(room.shape, x.shape)]
            room[tuple(slice(start, start + own) for start, own in zip(starts, x.shape))] = x
        return padded

    def broadcast(self, pieces, axis, options):
        options["broadcast"] = True
        common = np.broadcast_shapes(*[(*x.shape[:axis], 1, *x.shape[axis + 1 :]) for x in pieces])
        return [np.broadcast_to(x, (*common[:axis], x.shape[axis], *common[axis + 1 :])) for x in pieces]

    def whole_and_axis(self, dtype, tame=False):
        whole = self.array(self.shape(), dtype, tame)
        return whole, self.random.randrange(-whole.ndim, whole.ndim)

    def cuts(self, extent):
        return sorted(self.random.randint(0, extent) for _ in range(self.count() - 1))

    def check_pieces(self, pieces, expected):
        for piece, view in zip(pieces, expected, strict=True):
            assert_same(self.unwrap(piece), np.array(view, order="C"))

    def split(self):
        casts = self.chance(0.15)
        whole, axis = self.whole_and_axis(self.random.choice(CAST_DTYPES if casts else self.dtypes), casts)
        cuts, count = self.cuts(whole.shape[axis]), self.count()
        sizes = [end - start for start, end in itertools.pairwise([0, *cuts, whole.shape[axis]])]
        options = self.random.choice([{"at": cuts}, {"sizes": sizes}, {"parts": count}])
        dtype = np.dtype("f8") if casts else whole.dtype
        expected = np.array_split(whole.astype(dtype, copy=False), options.get("parts", cuts), axis)
        if self.chance(0.7):
            options["dtype"] = self.own_dtype(dtype) if casts else None
            return self.check_pieces(self.call(ct.split, self.wrap(whole), axis=axis, **options), expected)
        destinations = [None if self.chance(0.02) else Destination(self, x.shape, dtype) for x in expected]
        self.call(ct.split, self.wrap(whole), axis=axis, out=[each and each.out for each in destinations], **options)
        for destination, view in zip(destinations, expected):
            if destination:
                destination.check(view)

    def unstack(self):
        whole, axis = self.whole_and_axis(self.random.choice(self.dtypes))
        axis = axis if whole.shape[axis] < 70 else whole.shape.index(min(whole.shape))
        whole = whole if whole.shape[axis] < 70 else whole[(None,) * (axis + 1)]
        slices = np.moveaxis(whole, axis, 0)
        self.check_pieces(self.call(ct.unstack, self.wrap(whole), axis), [slices[k, ...] for k in range(len(slices))])

    def gradient(self):
        dtype = np.dtype(self.random.choice(["f2", "f4", "f4", "f8"]))
        grad, axis = self.whole_and_axis(dtype, tame=True)
        expected = np.split(grad, self.cuts(grad.shape[axis]), axis)
        inputs = [self.wrap(self.array(x.shape, dtype)) for x in expected]
        if self.chance(0.5):
            for piece, view in zip(self.call(ct.concat_grad, self.wrap(grad), inputs, axis), expected, strict=True):
                assert_same(self.unwrap(piece), view, order=False)
            return
        mixed = self.chance(0.05)
        requests = self.random.choices(["write", "add", "null"][: 2 + mixed], k=len(inputs) if mixed else 1)
        destinations = [Destination(self, x.shape, dtype, start=1.5) for x in expected]
        outs = [destination.out for destination in destinations]
        self.call(ct.concat_grad, self.wrap(grad), inputs, axis, out=outs, req=requests if mixed else requests[0])
        for destination, view, request in zip(destinations, expected, itertools.cycle(requests)):
            destination.check(view if request == "write" else view + 1.5 if request == "add" else 1.5)


class _Description:
    """Words a call only when it has failed."""

    def __init__(self, *parts):
        self.parts = parts

    def __str__(self):
        return _brief(self.parts)


def _brief(thing):
    if isinstance(thing, dict):
        return ", ".join(f"{name}={_brief(value)}" for name, value in thing.items())
    if isinstance(thing, list | tuple):
        return f"[{', '.join(map(_brief, thing))}]"
    if hasattr(thing, "__dlpack__"):
        return f"<{thing.dtype} {tuple(thing.shape)} by {getattr(thing, 'strides', None) or np.asarray(thing).strides}>"
    return repr(thing)
