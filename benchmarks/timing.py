"""Times catenate beside other ways of doing the same thing, in turns, within one process."""

import statistics
import time

import numpy as np

ROUNDS = 3


def seconds(function, budget=0.02):
    """The median time of one call."""
    function()
    start = time.perf_counter()
    function()
    repeats = range(max(1, int(budget / 8 / (time.perf_counter() - start))))
    times, deadline = [], time.perf_counter() + budget
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in repeats:
            function()
        times.append((time.perf_counter() - start) / len(repeats))
    return statistics.median(times)


def in_turns(functions, budget=0.02):
    rounds = {name: [] for name in functions}
    for _ in range(ROUNDS):
        for name, function in functions.items():
            rounds[name].append(seconds(function, budget))
            time.sleep(0.01)  # lets this library's threads stop spinning
    return {name: statistics.median(times) for name, times in rounds.items()}


def leaves(result):
    if isinstance(result, list | tuple | dict):
        return [leaf for item in (result.values() if isinstance(result, dict) else result) for leaf in leaves(item)]
    if type(result).__module__.startswith("catenate"):
        return leaves([result.values, result.offsets] if hasattr(result, "offsets") else result.data)
    return [] if result is None else [np.asarray(result.detach() if hasattr(result, "detach") else result)]


def check_alike(name, result, other):
    for got, expected in zip(leaves(result), leaves(other), strict=True):
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6, err_msg=name)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=name)


def compare(name, ours, budget=0.02, check=True, **others):
    """Check that all agree, and print catenate's time and its speed-up over the fastest of the others."""
    for other in others.values() if check else ():
        check_alike(name, ours(), other())
    times = in_turns({"catenate": ours, **others}, budget)
    best = min(others, key=times.get)
    ratio = times[best] / times["catenate"]
    print(f"{name:52}{times['catenate'] * 1e6:12.2f} us{ratio:8.2f}x {best}", flush=True)
    return ratio
