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
    ]
    rare = [refused, lambda: ct.concat([out[2:], x], out=out)]
    return frequent * 7 + rare, [x, wide, large, out, whole, scales, scales[0], pad, sizes, outs, *outs, many, x.dtype]


@pytest.mark.parametrize("count", [50_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_memory_and_reference_counts_stay_flat(hand_overs, library, count):
    calls, touched = mixed_calls(pytest.importorskip(library))
    touched += [np.dtype("f2")]

    def measure(count):
        for _ in range(count // len(calls)):
            for call in calls:
                call()
        gc.collect()
        return list(map(sys.getrefcount, touched)), sys.getallocatedblocks(), resident_bytes()

    references, blocks, resident = measure(10_000)
    later_references, later_blocks, later_resident = measure(count)
    assert later_references == references
    assert later_blocks - blocks < 300  # the rarest call is made 500 times or more
    assert later_resident - resident < 4 << 20
    assert hand_overs() == []
