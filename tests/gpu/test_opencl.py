"""What is particular to OpenCL: the public functions, queues, events, builds and errors."""

import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from support import assert_same, noise, run_python, values

import catenate as ct
from catenate.backends.gpu import opencl_devices
from catenate.backends.gpu.executable import GpuExecutable


@pytest.fixture
def pair(opencl, rng):
    hosts = [values(rng, (4, width), "f4") for width in (2, 3)]
    return hosts, list(map(opencl.upload, hosts))


@pytest.fixture
def launches(monkeypatch):
    calls, real = [], cl.enqueue_nd_range_kernel
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


@pytest.mark.parametrize("name", ["stack", "hstack", "vstack", "dstack", "column_stack"])
def test_functions_follow_numpy(opencl, rng, name):
    for order in "CF":
        hosts = [np.asarray(noise(rng, (4, 3), "i2"), order=order) for _ in range(3)]
        result = getattr(ct, name)(list(map(opencl.upload, hosts)))
        assert_same(opencl.download(result), getattr(np, name)(hosts))


def test_results_are_ordinary_arrays(opencl, pair):
    hosts, arrays = pair
    result = ct.concat(arrays, 1)
    assert_same((result[1:] + 1).get(), np.concatenate(hosts, 1)[1:] + 1)
    assert (result.queue, result.size, result.nbytes) == (opencl.queue, 20, 80)
    assert_same(ct.concat([result[::-2, 1:], result[:1, :4]], None).get()[-4:], np.concatenate(hosts, 1)[0, :4])


def test_split_unstack_and_gradient(opencl, pair):
    hosts, arrays = pair
    whole = ct.concat(arrays, 1)
    for pieces in (ct.split(whole, sizes=[2, 3], axis=1), ct.concat_grad(whole, arrays, 1)):
        for piece, host in zip(pieces, hosts, strict=True):
            assert_same(piece.get(), host)
    assert [each.get().tolist() for each in ct.unstack(arrays[0], 1)] == hosts[0].T.tolist()
    assert ct.concat_grad(whole, arrays, 1, req=["null", "write"])[0] is None


def test_gradients_add_up_in_one_out(opencl):
    total = opencl.upload(np.zeros(500))
    ct.concat_grad(opencl.upload(np.repeat([1.0, 2, 4], 500)), [total] * 3, out=[total] * 3, req="add")
    assert (total.get() == 7).all()


def test_scalars_broadcast_but_host_arrays_are_refused(pair):
    hosts, arrays = pair
    assert_same(ct.concat([arrays[0], 7], 1, broadcast=True).get(), np.insert(hosts[0], 2, 7, 1))
    assert ct.validate([arrays[0], 7], 1, broadcast=True).output == ct.Spec((4, 3), "f4", device="opencl:0")
    with pytest.raises(TypeError, match="input 1 is a NumPy array, but input 0 is a PyOpenCL array"):
        ct.concat([arrays[0], hosts[0]])
    with pytest.raises(TypeError, match="input 1 is of type list, but must be a PyOpenCL array"):
        ct.concat([arrays[0], [[1, 2]]])
    with pytest.raises(TypeError, match="out is of type ndarray"):
        ct.concat(arrays[:1], out=hosts[0])
    with pytest.raises(TypeError, match="no kernel converts"):
        ct.concat(arrays[:1], dtype="U3", casting="unsafe")


def test_launch_counts(opencl, launches):
    most = opencl_devices.traits_of(opencl.queue.device).most_buffers
    arrays = [opencl.upload(np.full(3, index)) for index in range(most)]
    for count, launch, expected in [(most - 1, "fused", 1), (most, "fused", 2), (5, "per_input", 5)]:
        launches.clear()
        plan = ct.plan(arrays[:count], launch=launch)
        assert plan(arrays[:count]).get().tolist() == np.repeat(range(count), 3).tolist()
        assert len(launches) == expected
        (total,), (local,) = launches[0][2:4]
        assert f"launches: {expected}\n  work size: global {total:,}, local {local}" in plan.explain()


def test_a_run_waits_for_events_but_never_blocks(opencl, pair):
    hosts, arrays = pair
    gate, queue = cl.UserEvent(opencl.queue.context), cl.CommandQueue(opencl.queue.context)
    later = opencl.upload(hosts[0] + 1)
    arrays[0].add_event(cl.enqueue_copy(opencl.queue, arrays[0].data, later.data, wait_for=[gate]))
    out = cl.array.empty(queue, (4, 5), "f4")
    try:
        run = ct.plan(arrays, 1, queue=queue).bind(arrays, out)
        for _ in range(40):
            run()
        (event,) = out.events
        assert event.command_queue == queue
        assert event.command_execution_status != cl.command_execution_status.COMPLETE
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert_same(out.get(), np.concatenate([hosts[0] + 1, hosts[1]], 1))


def test_host_memory_outlives_the_run_that_reads_it(opencl, pair):
    host, gate = np.arange(64.0), cl.UserEvent(opencl.queue.context)
    data = cl.Buffer(opencl.queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host)
    array, memory = cl.array.Array(opencl.queue, (64,), "f8", data=data, events=[gate]), weakref.ref(host)
    result = ct.concat([array])
    del host, data, array
    gc.collect()
    survived = memory() is not None
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert survived
    assert result.get().tolist() == list(range(64))
    ct.concat(pair[1], 1)
    assert memory() is None


def test_pools_sub_buffers_and_shared_memory(opencl):
    queue, host = opencl.queue, np.arange(256, dtype="f4")
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    for allocator in (pool, cl.tools.SVMAllocator(queue.context, queue=queue)):
        array = cl.array.to_device(queue, host, allocator=allocator)
        result = ct.concat([array[128:], array[:128]])
        assert result.allocator is allocator
        assert_same(result.get(), np.roll(host, 128))
        assert_same(ct.concat([array[128:], array[:128]], out=array).get(), np.roll(host, 128))
    whole = opencl.upload(host)
    halves = [cl.array.Array(queue, 128, "f4", data=whole.base_data.get_sub_region(at, 512)) for at in (512, 0)]
    assert_same(ct.concat(halves, out=whole).get(), np.roll(host, 128))


def test_pooled_memory_is_not_written_while_its_own_queue_still_uses_it(opencl):
    queue, other = opencl.queue, cl.CommandQueue(opencl.queue.context)
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    x, earlier = (cl.array.to_device(queue, np.ones(count, "f4"), allocator=pool) for count in (64, 128))
    join = ct.plan([x, x], queue=other)
    kept = join([x, x]), earlier.fill(0).finish()
    other.finish()
    gate = cl.UserEvent(queue.context)
    cl.enqueue_barrier(queue, wait_for=[gate])
    earlier.fill(7)
    del earlier
    result = join([x, x])
    time.sleep(0.2)  # time to go wrong
    gate.set_status(cl.command_execution_status.COMPLETE)
    queue.finish()
    assert result.get().tolist() == kept[0].get().tolist() == [1] * 128


def test_shared_memory_that_starts_off_a_vector_is_not_read_as_vectors(opencl, monkeypatch):
    memory, built = cl.csvm_empty(opencl.queue.context, 64, "f4", alignment=64), []
    real = GpuExecutable.schedule
    monkeypatch.setattr(GpuExecutable, "schedule", lambda *given: built.append(real(*given)) or built[-1])
    x = cl.array.Array(opencl.queue, (4, 8), "f4", data=cl.SVM(memory[1:33]))
    ct.concat([x[:, :4], x[:, 4:]], 1).finish()
    assert {choice.routine.conversion.source.size for choice in built[-1].choices} == {4}


def test_a_plan_builds_once_for_all_lengths_and_numbers(opencl, rng):
    opencl_devices.build.cache_clear()
    plan = ct.plan([ct.Spec((None,), "u1", device="opencl:0")] * 2, queue=opencl.queue)
    assert opencl_devices.build.cache_info().misses == 1
    for length in (1, 2, 12, 100, 70_001):
        hosts = [noise(rng, (length,), "u1"), noise(rng, (length + 9,), "u1")[length % 5 :]]
        assert_same(plan(list(map(opencl.upload, hosts))).get(), np.concatenate(hosts))
    for scale in (2, 3):
        assert ct.concat([opencl.upload(np.ones(scale))], scales=scale).get().tolist() == [scale] * scale
    assert opencl_devices.build.cache_info().misses == 2


def test_builds_come_from_the_disk_unless_it_is_corrupt(opencl, pair, tmp_path, monkeypatch):
    built, real = [], cl.Program
    monkeypatch.setenv("CATENATE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cl, "Program", lambda *given: built.append(type(given[-1])) or real(*given))
    for corrupt in (False, False, True):
        for path in tmp_path.iterdir() if corrupt else ():
            path.write_bytes(path.read_bytes()[:-9])
        opencl_devices.build.cache_clear()
        ct.cache_clear()
        assert_same(ct.concat(pair[1], 1).get(), np.concatenate(pair[0], 1))
    assert built == [str, list, str]


def test_threads_share_a_plan(opencl):
    def join(number):
        arrays = [opencl.upload(np.full(50, number + k)[number % 3 :][:40]) for k in range(2)]
        return plan(arrays).get().tolist() == [number] * 40 + [number + 1] * 40

    plan = ct.plan([ct.Spec((40,), int, device="opencl")] * 2)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(join, range(200)))


def test_errors_name_their_cause(opencl, pair, with_traits):
    hosts, arrays = pair
    foreign = cl.CommandQueue(cl.Context([opencl.queue.device]))
    with pytest.raises(ValueError, match="input 1 belongs to another OpenCL context"):
        ct.concat([arrays[0], opencl.upload(hosts[1], foreign)], 1)
    with pytest.raises(ValueError, match="out belongs to another OpenCL context"):
        ct.concat(arrays[:1], out=opencl.upload(hosts[0], foreign))
    with pytest.raises(ValueError, match="no array has a queue"):
        ct.concat([arrays[0].with_queue(None)])
    with pytest.raises(TypeError, match=r"must be a pyopencl\.CommandQueue"):
        ct.plan(arrays, 1, queue=3)
    with pytest.raises(ValueError, match="backend is 'cuda', but the inputs live on 'opencl'"):
        ct.plan(arrays, 1, backend="cuda")
    with pytest.raises(ValueError, match="kernel is 'magic'"):
        ct.plan(arrays, 1, kernel="magic")
    with pytest.raises(ValueError, match="the OpenCL devices are"):
        ct.plan([ct.Spec((1,), "f4", device="opencl:99")]).explain()
    with pytest.raises(MemoryError, match="cannot allocate 4,503,599,627,370,496 bytes"):
        ct.concat([cl.array.Array(opencl.queue, 1 << 50, "f4", data=arrays[0].data, strides=(0,))])
    with_traits(has_doubles=False)
    with pytest.raises(TypeError, match="has no float64"):
        ct.concat(arrays, 1, dtype="f8")
    assert ct.concat([opencl.upload(np.array([0.1]))]).get().tolist() == [0.1]


def test_validate_needs_no_library_and_plan_names_what_is_missing(tmp_path):
    source = """
        import sys
        if {hidden}:
            sys.modules["pyopencl"] = sys.modules["cuda.bindings.driver"] = None
        for device in ("opencl", "cuda"):
            specs = [ct.Spec((2, 3), "f4", device=device)] * 2
            assert ct.validate(specs).output == ct.Spec((4, 3), "f4", device=device)
            assert not any(sys.modules.get(name) for name in ("cupy", "cuda", "torch"))
            try:
                ct.plan(specs, backend=device).explain()
            except (ImportError, RuntimeError) as error:
                print(error)
    """
    without_extras = run_python(source.format(hidden=True))
    assert ".[opencl]" in without_extras
    assert ".[cuda]" in without_extras
    without_drivers = run_python(source.format(hidden=False), OCL_ICD_VENDORS=str(tmp_path), CUDA_VISIBLE_DEVICES="")
    assert "no OpenCL device was found" in without_drivers
    assert "CUDA needs an NVIDIA GPU and its driver" in without_drivers
