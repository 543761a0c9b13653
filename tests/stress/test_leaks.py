"""Memory and reference counts stay flat over many calls, served or refused."""

import gc
import sys

import numpy as np
import pytest
from test_runtime import resident_bytes

import catenate as ct


def mixed_calls(library):
    """Calls down each branch of the compiled entry, and the objects that they touch."""
    x, wide, large, out = (library.ones(shape) for shape in [(2, 3), (2, 4), (1 << 14,), (4, 3)])
    scales, pad, sizes, outs, many = [1.5, 2.5], ct.Pad(0), [1, 3], [out[:1], out[1:]], [x] * 300
    whole, plan, grown = library.ones((4, 3)), ct.plan([x, x]), ct.Growable()
    bound = plan.bind([x, x], out)
    factors, cuts, specs = np.array(scales), np.array([1]), [ct.Spec(each.shape, x.dtype) for each in outs]
    blocked, both, ragged = ct.Blocked.from_plain(x), ct.Blocked.from_plain(ct.hstack([x, x])), ct.Ragged(x, [[0, 2]])
    leaf, objects = x if library is np else x.clone().requires_grad_(), np.array([scales, None], object)
    particular = {
        "numpy": [lambda: ct.hstack([x[0], sizes, 1.5]), lambda: ct.concat(whole), lambda: ct.concat([objects] * 2)],
        "torch": [
            lambda: ct.concat([x, x], out=library.empty(0)),
            lambda: ct.concat([leaf, x]),
            lambda: ct.concat([leaf, x], scales=2),
            lambda: ct.split(leaf, parts=2),
        ],
    }

    def refused():
        with pytest.raises((ValueError, RuntimeError)):
            ct.concat([x, wide], scales=scales)

    def append():
        grown.append(x)
        if len(grown) > 1000:
            grown.keep_last(1)

    frequent = [
        lambda: ct.concat([x, x]),
        lambda: ct.concat([x, x], out=out),
        lambda: ct.concat([x, x], scales=scales),
        lambda: ct.concat([x, wide], pad=pad),
        lambda: ct.stack([x, x], -1, dtype=library.float16),
        lambda: ct.hstack([large, large]),
        lambda: ct.concat(many),
        lambda: ct.split(whole, sizes=sizes),
        lambda: ct.split(whole, sizes=sizes, out=outs),
        lambda: ct.unstack(x, 1),
        lambda: ct.concat_grad(whole, outs, out=outs, req="add"),
        lambda: plan([x, x]),
        bound,
        append,
        lambda: ct.concat([out[2:], x], out=out),
        lambda: ct.concat(outs, copy=False),
        lambda: ct.concat(outs[::-1], copy=None),
        lambda: ct.concat([x, scales[0]], 1, broadcast=True, scales=factors),
        lambda: ct.split(whole, at=cuts, out=[None, outs[1]]),
        lambda: ct.concat_grad(whole, specs, req=["null", "write"]),
        lambda: plan.backward(whole, [x, x]),
        lambda: ct.split(ct.concat([blocked, blocked], 1, both), parts=2, axis=1),
        lambda: ct.concat_sequences([ct.concat([ragged])] * 2).to_padded(),
        *(particular[library.__name__]),
    ]
    held = [x, wide, large, out, whole, scales, scales[0], pad, sizes, outs, *outs, many, x.dtype, factors, cuts, leaf]
    return [*frequent * 4, refused], [*held, *specs, blocked.data, both.data, objects]


@pytest.mark.parametrize("count", [50_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_memory_and_reference_counts_stay_flat(library, count):
    calls, touched = mixed_calls(pytest.importorskip(library))
    touched += [np.dtype("f2")]

    def measure(count):
        for _ in range(count // len(calls)):
            for call in calls:
                call()
        sys._clear_type_cache()  # which slowly fills with the names that C code looks up
        gc.collect()
        return list(map(sys.getrefcount, touched)), sys.getallocatedblocks(), resident_bytes()

    references, blocks, resident = measure(10_000)
    later_references, later_blocks, later_resident = measure(count)
    assert later_references == references
    assert later_blocks - blocks < 300  # the rarest call is made 450 times or more
    assert later_resident - resident < 4 << 20
