"""What the examples share: timing several ways of doing one job."""

import statistics
import time


def race(job, rounds=5, **ways):
    """Print each way's median time, and how many times as fast the first is."""
    times = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            start = time.perf_counter()
            way()
            times[name].append(time.perf_counter() - start)
            time.sleep(0.02)  # lets its threads stop spinning
    first, *others = medians = [statistics.median(each) for each in times.values()]
    print(job)
    for name, seconds in zip(ways, medians):
        print(
            f"  {name.replace('_', ' '):28}{seconds * 1e3:10.2f} ms"
            + (f"{seconds / first:8.2f}x" if seconds in others else "")
        )
