"""PyTorch tensors against PyTorch."""

import copy
import gc
import io
import itertools
import warnings
import weakref

import numpy as np
import pytest
import torch
from support import run_python

import catenate as ct
from catenate.core import rules

DTYPES = [
    torch.bool,
    torch.uint8,
    torch.int16,
    torch.int64,
    torch.half,
    torch.bfloat16,
    torch.float,
    torch.double,
    torch.cfloat,
]
NAMES = {
    "concat": "cat",
    "stack": "stack",
    "hstack": "hstack",
    "vstack": "vstack",
    "dstack": "dstack",
    "column_stack": "column_stack",
}


@pytest.fixture(autouse=True)
def _seeded_and_admitted():
    torch.manual_seed(0)
    ct.concat([torch.ones(1)])


@pytest.fixture
def engine_autograd(monkeypatch, engine):
    """Sends even small joins that need gradients to the engine."""
    monkeypatch.setattr(rules, "repays_python", lambda *measures: True)


def assert_same(got, expected):
    assert (type(got), got.dtype, got.shape) == (type(expected), expected.dtype, expected.shape)
    assert torch.equal(got, expected)
    telling = [k for k in range(got.ndim) if got.shape[k] > 1 and got.numel()]
    assert [got.stride(k) for k in telling] == [expected.stride(k) for k in telling]


def random_tensor(rng, shape, dtype, order):
    tensor = (torch.rand([shape[k] for k in order]) * 50).to(dtype).permute(np.argsort(order).tolist())
    return tensor.repeat_interleave(2, -1)[..., ::2] if shape and rng.random() < 0.2 else tensor


@pytest.mark.parametrize("name", NAMES)
def test_values_dtypes_and_memory_formats(engine, rng, name):
    for _ in range(400):
        rank = int(rng.integers(name == "concat", 6))
        shape = rng.choice([0, 1, 2, 3, 3, 4, 4, 5], rank).tolist()
        order = [rng.permutation(rank), np.arange(rank), np.r_[0, 2:rank, 1] if rank > 2 else np.arange(rank)][
            rng.choice([0, 1, 2, 2])
        ]
        dtypes = rng.choice(DTYPES, 3) if rng.random() < 0.3 else [torch.float] * 3
        tensors = [random_tensor(rng, shape, dtype, order) for dtype in dtypes]
        axis = (int(rng.integers(-rank, rank + (name == "stack"))),) if name in ("concat", "stack") else ()
        assert_same(getattr(ct, name)(tensors, *axis), getattr(torch, NAMES[name])(tensors, *axis))


def test_the_compiled_entry_serves_tensors(entry_only):
    x, parameter = torch.rand(2, 3), torch.nn.Parameter(torch.rand(2, 3))
    calls = [
        lambda: ct.stack([x, x.double()], dim=1, scales=2),
        lambda: ct.concat([x, x], 1, torch.empty(2, 6)),
        lambda: ct.split(x, parts=2, axis=1),
        lambda: ct.concat([parameter, x]),
        torch.no_grad()(lambda: ct.concat([parameter, x])),
    ]
    first = [repr(call()) for call in calls]
    entry_only()
    assert [repr(call()) for call in calls] == first


def test_rare_dtypes_move_bit_for_bit(engine):
    bits = torch.randint(0, 256, (2, 64), dtype=torch.uint8)
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16, torch.float, torch.uint16):
        assert torch.equal(ct.concat(list(bits.view(dtype))).view(torch.uint8), bits.flatten())


def test_narrowing_casts_round_as_pytorch_does(engine):
    x = torch.cat(
        [torch.randn(999).double(), torch.tensor([1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-11 + 2.0**-40], dtype=torch.double)]
    )
    for dtype in (torch.half, torch.bfloat16, torch.float):
        assert_same(ct.concat([x, x], dtype=dtype), torch.cat([x, x], out=torch.empty(0, dtype=dtype)))
    assert ct.concat([x], dtype="float32").dtype == ct.concat([x], dtype=np.float32).dtype == torch.float


@pytest.mark.parametrize("length", [3, 3_000_000])
def test_results_are_ordinary_tensors(engine, length):
    result = ct.concat([torch.arange(length)] * 2)
    assert result._base is None and result._version == 0
    assert result.resize_(2 * length + 9)[2 * length - 1] == length - 1
    torch.save(result, stored := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(stored.getvalue())), result)
    assert result.share_memory_().is_shared()


def test_empty_vectors_stand_anywhere(engine):
    tensors = [torch.empty(0, dtype=torch.double), torch.rand(2, 3), torch.empty(0)]
    for axis in (0, 1, -1):
        assert_same(ct.concat(tensors, axis), torch.cat(tensors, axis))


def test_out(engine):
    x = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    out = torch.empty(0)
    assert ct.concat([x, x], 1, out) is out
    assert_same(out, torch.cat([x, x], 1))
    version = out._version
    ct.concat([x, x], 1, out)
    assert out._version == version + 1
    ct.split(out, parts=1, out=[pieces := torch.empty_like(out)])
    assert pieces._version == 1
    y = torch.arange(4)
    assert ct.concat([y[2:], y[:2]], out=y).tolist() == [2, 3, 0, 1]


def test_a_refused_out_is_untouched(engine):
    z, r = torch.empty(0), torch.rand(4, 6)
    with pytest.raises(RuntimeError, match="out has shape"):
        ct.concat([z, r], out=z)
    with pytest.raises(TypeError, match="cannot be cast"):
        ct.concat([r], out=(integers := torch.empty(0, dtype=torch.int)))
    assert z.shape == integers.shape == (0,)
    with torch.inference_mode():
        inferred = torch.zeros(4, 6)
    for out in (torch.zeros(5, 6), torch.zeros(1, 6).expand(4, 6), torch.zeros(4, 6, requires_grad=True), inferred):
        with pytest.raises(RuntimeError, match="concat: out"):
            ct.concat([r], out=out)
        assert not out.any()


def test_lazy_conjugate_and_negative_bits(engine):
    x = torch.randn(5, dtype=torch.cfloat)
    for tensors in ([x, x.conj()], [x.imag, x.conj().imag]):
        assert_same(ct.concat(tensors), torch.cat(tensors))
    assert_same(ct.split(x.conj(), parts=1)[0], x.conj().resolve_conj())


def test_autocast_and_inference_mode(engine):
    x = torch.rand(3)
    with torch.autocast("cpu"):
        for tensors in (
            [x, x],
            [x.bfloat16(), x],
            [x.bfloat16()] * 2,
            [x.double(), x.bfloat16()],
            [x.long(), x.bfloat16()],
        ):
            assert_same(ct.concat(tensors), torch.cat(tensors))
    with torch.inference_mode():
        result = ct.concat([x, x + 1])
        assert result.is_inference() and ct.concat([x, x], out=result) is result
    assert not ct.concat([result]).is_inference()


@pytest.mark.parametrize("size", [0, 31])
def test_a_shrunk_storage_is_refused(size):
    x = torch.ones(8)[2:]
    x.untyped_storage().resize_(size)
    for call in (lambda: ct.concat([x]), lambda: ct.concat([torch.ones(6)], out=x), lambda: ct.unstack(x)):
        with pytest.raises(RuntimeError, match=f"shrunk to {size} bytes"):
            call()


def test_mixed_libraries_and_devices_name_the_input():
    x = torch.ones(2)
    with pytest.raises(TypeError, match="input 2 is a NumPy array, but input 0 is a PyTorch array"):
        ct.concat([x, x, np.ones(2)])
    with pytest.raises(TypeError, match="input 1 is of type NoneType"):
        ct.concat([x, None])
    with pytest.raises(RuntimeError, match="input 1 is on device meta, but input 0 is on cpu"):
        ct.concat([x, x.to("meta")], scales=2)


class Tagged(torch.Tensor):
    pass


def test_what_goes_to_pytorch_says_why(hand_overs):
    x = torch.eye(2)
    assert type(ct.concat([x.as_subclass(Tagged), x])) is Tagged
    assert ct.stack([x.to("meta")] * 3).shape == (3, 2, 2)
    assert ct.concat([x.to_sparse()] * 2).is_sparse
    assert [line.split(": ")[1] for line in hand_overs()] == [
        "Tagged is a subclass of Tensor",
        "device meta has no back end",
        "a tensor is not a plain strided one",
    ]


@pytest.fixture(scope="module")
def op_infos():
    with warnings.catch_warnings(action="ignore"):
        from torch.testing._internal.common_methods_invocations import op_db
    return {op.name: op for op in op_db if op.name in NAMES.values()}


@pytest.mark.parametrize("name", NAMES)
def test_pytorchs_own_samples(name, op_infos):
    op = op_infos[NAMES[name]]
    samples = [sample for dtype in DTYPES for sample in op.reference_inputs("cpu", dtype)]
    assert len(samples) >= 9
    for sample in samples:
        assert_same(
            getattr(ct, name)(sample.input, *sample.args, **sample.kwargs),
            op(sample.input, *sample.args, **sample.kwargs),
        )


def test_pytorchs_own_errors(op_infos):
    overlap = ("single memory location", "unsupported operation")
    cases = [case for case in op_infos["cat"].error_inputs("cpu") if not any(x in case.error_regex for x in overlap)]
    assert len(cases) >= 8
    for case in cases:
        sample = case.sample_input
        with pytest.raises(case.error_type):
            ct.concat(sample.input, *sample.args, **sample.kwargs)


JOINS = {
    "concat": lambda a, b: ct.concat([a, torch.empty(0), b[:1]], 0),
    "flat": lambda a, b: ct.concat([a, b], None),
    "stack": lambda a, b: ct.stack([a, b], -1),
    "scaled": lambda a, b: ct.concat([a, b], 1, scales=[2, -0.5], shifts=1),
    "padded": lambda a, b: ct.stack([a, b[:1, :2]], pad=ct.Pad(3, side="start", multiple_of=2)),
    "broadcast": lambda a, b: ct.concat([a, b[:1], b[0, 0], 2.0], 1, broadcast=True),
    "split": lambda a, b: tuple(ct.split(a * b, sizes=[1, 0, 2], axis=1)),
    "unstack": lambda a, b: tuple(ct.unstack(a + b)),
}


@pytest.mark.parametrize("dtypes", [(torch.double,) * 2, (torch.cdouble,) * 2, (torch.double, torch.cdouble)], ids=str)
@pytest.mark.parametrize("name", JOINS)
def test_gradients_on_the_engine(engine_autograd, name, dtypes):
    inputs = [torch.randn(2, 3, dtype=dtype, requires_grad=True) for dtype in dtypes]
    assert torch.autograd.gradcheck(JOINS[name], inputs)
    assert torch.autograd.gradgradcheck(JOINS[name], inputs)


@pytest.mark.parametrize("dtype", [torch.double, torch.cdouble], ids=str)
@pytest.mark.parametrize("name", JOINS)
def test_pytorchs_operators_agree_with_the_engine(name, dtype):
    inputs = [torch.randn(2, 3, dtype=dtype, requires_grad=True) for _ in range(2)]
    torch.testing.assert_close(JOINS[name](*inputs), JOINS[name](*(x.detach() for x in inputs)))
    assert torch.autograd.gradcheck(JOINS[name], inputs, check_forward_ad=True, check_batched_grad=True)


def test_gradients_through_a_clip(engine_autograd):
    x = torch.randn(40, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: ct.concat([x, x], scales=[1, -2], clip=(-0.5, 1)), [x])


def test_frozen_inputs_are_skipped_and_none_is_saved(engine_autograd):
    leaves = [torch.rand(index + 1, requires_grad=index not in (2, 7)) for index in range(10)]
    inputs = [leaf * 1 for leaf in leaves]
    result, watched = ct.concat(inputs), [weakref.ref(x.untyped_storage()) for x in inputs]
    del inputs
    gc.collect()
    assert type(result.grad_fn).__name__ == "JoinBackward" and not any(storage() for storage in watched)
    result.backward(weights := torch.arange(55.0))
    for leaf, expected in zip(leaves, weights.split(list(range(1, 11)))):
        assert torch.equal(leaf.grad, expected) if leaf.requires_grad else leaf.grad is None


def test_a_large_join_with_gradients_runs_on_the_engine(engine):
    x = torch.rand(4_000_000, 1, requires_grad=True)
    assert type(ct.concat([x, x], 1).grad_fn).__name__ == "JoinBackward"


def test_plans_and_gradients_keep_the_layout(engine):
    x = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    plan = ct.plan([x, x], 1, scales=[1, 2])
    assert_same(plan([x, x]), torch.cat([x, 2 * x], 1))
    assert_same(plan.backward(torch.cat([x, x], 1).contiguous(), [x, x])[1], 2 * x)
    assert_same(ct.concat_grad(torch.cat([x, x]).contiguous(), [x, x])[0], x)
    assert ct.plan([ct.Spec((2,), "float32")])([torch.ones(2)]).tolist() == [1, 1]
    assert ct.validate([ct.Spec((1,), torch.long), ct.Spec((1,), torch.half)]).output.dtype == torch.half


def model(x, y):
    first, second = ct.split(ct.concat([x.sin(), y], dim=1), parts=2, axis=1)
    rows = ct.unstack(ct.vstack([first, second]))
    return ct.stack([rows[0], rows[1][:1]], pad=0, scales=[2, 0.5], clip=(0, None)).sum(0) + ct.concat([x[0], y[0]])[:3]


def plain_model(x, y):
    top = torch.stack([2 * x.sin()[0], torch.cat([0.5 * x.sin()[1, :1], torch.zeros(2)])])
    return top.clamp(min=0).sum(0) + x[0]


class Model(torch.nn.Module):
    def forward(self, x, y):
        return model(x, y)


TRANSFORMS = {
    "compile": lambda inputs: torch.compile(model, fullgraph=True, backend="aot_eager"),
    "compile dynamic": lambda inputs: torch.compile(model, fullgraph=True, backend="eager", dynamic=True),
    "export": lambda inputs: torch.export.export(Model(), inputs).module(),
    "strict export": lambda inputs: torch.export.export(Model(), inputs, strict=True).module(),
    "trace": lambda inputs: torch.jit.trace(model, inputs),
    "make_fx": lambda inputs: torch.fx.experimental.proxy_tensor.make_fx(model)(*inputs),
    "functionalize": lambda inputs: torch.func.functionalize(model),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_tracers_see_the_join(name):
    import torch.fx.experimental.proxy_tensor

    torch.compiler.reset()
    traced = TRANSFORMS[name]((torch.randn(2, 3), torch.randn(2, 3)))
    inputs = torch.randn(2, 3), torch.randn(2, 3)
    torch.testing.assert_close(traced(*inputs), plain_model(*inputs))


def test_compile_as_the_first_use_in_a_process():
    source = """
        import torch
        join = torch.compile(lambda x: ct.concat([x, x + 1], dim=1), fullgraph=True, backend="eager")
        print(join(torch.zeros(1, 1)).tolist())
    """
    assert run_python(source) == "[[0.0, 1.0]]"


@pytest.mark.filterwarnings("ignore")
def test_function_transforms():
    x, y = torch.randn(2, 4, 2, 3)
    for transform in (
        lambda f: torch.func.vmap(f)(x, y),
        lambda f: torch.func.grad(lambda x: f(x, y[0]).sum())(x[0]),
        lambda f: torch.func.jvp(f, (x[0], y[0]), (x[1], y[1])),
    ):
        torch.testing.assert_close(transform(model), transform(plain_model))


def test_training_gives_the_same_losses(engine_autograd):
    layers = torch.nn.ModuleList(torch.nn.Conv2d(channels, 4, 3, padding=1) for channels in (3, 7, 11))
    images, labels = torch.randn(4, 3, 8, 8), torch.arange(4)

    def losses(join):
        network, found = copy.deepcopy(layers), []
        optimizer = torch.optim.SGD(network.parameters(), 0.1)
        for _ in range(5):
            features = [images]
            for layer in network:
                features.append(layer(join(features, 1)).relu())
            loss = torch.nn.functional.cross_entropy(features[-1].mean((2, 3)), labels)
            optimizer.zero_grad(), loss.backward(), optimizer.step()
            found.append(loss.item())
        return found

    assert losses(ct.concat) == losses(torch.cat)


def test_forked_data_loader_workers_do_not_hang():
    source = """
        import torch
        x = torch.ones(1 << 21)
        ct.concat([x + 1, x])
        def collate(batch):
            torch.set_num_threads(2)
            return ct.stack(batch)[:, -1].tolist()
        print(list(torch.utils.data.DataLoader([x] * 4, 2, num_workers=2, collate_fn=collate, timeout=60)))
    """
    assert run_python(source) == "[[1.0, 1.0], [1.0, 1.0]]"


def test_more_axes_than_the_engine_has_are_refused():
    deep, y = torch.arange(4.0).reshape([4] + [1] * 69), torch.ones(500)
    ct.split(ct.concat([y, y], out=torch.empty(1000)), parts=2)  # leaves rows that could pass for those of `deep`
    for call in (
        lambda: ct.split(deep, parts=2),
        lambda: ct.concat([y, y], out=deep),
        lambda: ct.concat([deep], scales=2),
    ):
        with pytest.raises((ValueError, RuntimeError), match=r"64|out has shape"):
            call()


def test_large_results_of_a_dtype_that_the_entry_lacks():
    x = torch.arange(1 << 20).to(torch.uint8)
    pieces = ct.split(x.view(torch.bits8), parts=2)
    assert torch.equal(ct.concat(pieces, order="C").view(torch.uint8), x)


def test_an_out_without_a_version_counter_is_refused():
    with torch.inference_mode():
        layer = torch.nn.Linear(4, 2, bias=False)
    before = layer.double().weight.tolist()
    with torch.no_grad(), pytest.raises(RuntimeError, match="read-only"):
        ct.stack([torch.ones(4).double()] * 2, out=layer.weight)
    assert layer.weight.tolist() == before


def test_an_out_that_withholds_its_address_is_refused():
    x, out = torch.ones(2), torch.zeros(4)
    torch._C._set_throw_on_mutable_data_ptr(out)
    with pytest.raises(RuntimeError, match="data pointer"):
        ct.concat([x, x], out=out)


def test_gradients_through_random_options_are_those_of_pytorchs_operators(rng):
    for _ in range(400):
        join, rank = rng.choice([ct.concat, ct.stack]), rng.integers(1, 4)
        axis, shape = int(rng.integers(-rank, rank)), rng.integers(0, 4, rank)
        options = [{}, {"pad": ct.Pad(1, side=rng.choice(["start", "end"]))}, {"broadcast": True}][rng.integers(3)]
        shapes = [np.where(rng.random(rank) < 0.3 * len(options), 1, shape).tolist() for _ in range(3)]
        shapes[1] = [] if "broadcast" in options and rng.random() < 0.3 else shapes[1]
        choices = {"scales": [2, -1, 0.5], "shifts": 1, "clip": [(0, None), (-1, 1)][rng.integers(2)], "order": "F"}
        options |= {name: value for name, value in choices.items() if rng.random() < 0.4} | {"dtype": torch.float64}
        leaves = [torch.tensor(rng.integers(-2, 3, own) + 0.0).to(torch.float32).requires_grad_() for own in shapes]
        result = join(leaves, axis, **options)
        with torch.autograd.forward_ad.dual_level():  # sends the call to PyTorch
            expected = join(leaves, axis, **options)
        assert result.grad_fn.name() == "JoinBackward" != expected.grad_fn.name()
        assert torch.equal(result, expected)
        grad = torch.tensor(rng.integers(1, 9, result.shape) + 0.0)
        for got, wanted in zip(*(torch.autograd.grad(y, leaves, grad) for y in (result, expected))):
            assert torch.equal(got, wanted), (join, shapes, axis, options)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_an_empty_vector_beside_a_broadcast_scalar(engine, order, shape):
    given, stretched = [7.0, torch.ones(shape), torch.empty(0)], [torch.full((1, *shape[1:]), 7.0)]
    expected = torch.cat([(stretched + given[1:])[k] for k in order])
    inputs = [given[k] for k in order]
    assert ct.validate(inputs, broadcast=True).output.shape == expected.shape
    assert torch.equal(ct.concat(inputs, broadcast=True), expected)


def test_hstack_skips_empty_vectors(hand_overs):
    tensors = [torch.ones(6, 2), torch.empty(0), torch.zeros(6, 1)]
    assert torch.equal(ct.hstack(tensors), torch.hstack(tensors))
    assert len(hand_overs()) == 1


@pytest.mark.parametrize(("dtype", "options"), [(torch.cfloat, {"clip": (2, 5)}), (torch.int64, {"scales": 2**100})])
def test_a_refused_call_leaves_an_empty_out_empty(dtype, options):
    out = torch.empty(0, 3, dtype=dtype)
    with pytest.raises((TypeError, ValueError), match=r"real numbers|127 bits"):
        ct.concat([torch.ones(1, 3, dtype=dtype)], out=out, **options)
    assert out.shape == (0, 3)
