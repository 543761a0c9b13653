import collections
import dataclasses
import functools
import types

import numpy as np
import pytest
import torch
from support import assert_same, values
from torch.utils.data import DataLoader, default_collate

import catenate as ct

Point = collections.namedtuple("Point", "x y")
MEAN, STD = np.array([120, 115.5, 100]).reshape(3, 1, 1), np.array([58.1, 57, 60]).reshape(3, 1, 1)


def sample(index):
    image = values(np.random.default_rng(index), (6, 7, 3), "u1")
    return {
        "image": image.transpose(2, 0, 1),
        "tensor": torch.from_numpy(image).permute(2, 0, 1).bfloat16(),
        "numbers": (index, index / 3, index > 1, np.float32(index), [np.int8(index), np.array(index)]),
        "mixed": np.ones(2, "f2" if index % 2 else "i8"),
        "name": f"sample {index}",
        "point": Point(torch.tensor(index), b"raw"),
        "ordered": collections.OrderedDict(a=np.empty((0, 2))),
    }


def assert_alike(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert (got.dtype, got.shape, got.is_contiguous()) == (expected.dtype, expected.shape, expected.is_contiguous())
        assert torch.equal(got, expected)
    elif isinstance(expected, str | bytes):
        assert got == expected
    else:
        pairs = (got.items(), expected.items()) if hasattr(expected, "items") else (got, expected)
        for own, other in zip(*pairs, strict=True):
            assert_alike(own, other)


def test_equal_to_default_collate(engine):
    samples = [{**sample(index), "proxy": types.MappingProxyType({"a": index})} for index in range(4)]
    assert_alike(ct.collate(samples, to="torch"), default_collate(samples))


def collate_and_tell(samples):
    batch = ct.collate(samples, to="torch")
    return batch, batch["image"].is_shared() and batch["tensor"].is_shared()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_in_data_loader_workers(start):
    samples = [sample(index) for index in range(6)]
    loader = DataLoader(
        samples, 3, num_workers=1, collate_fn=collate_and_tell, multiprocessing_context=start, timeout=120
    )
    for (got, was_shared), expected in zip(loader, DataLoader(samples, 3), strict=True):
        assert was_shared
        assert_alike(got, expected)


def test_fields_in_a_worker():
    fields = {0: ct.Field(dtype=torch.float32, mean=MEAN, std=STD), 1: ct.Field(pad=-1), 2: ct.Field(ragged=True)}
    samples = [(sample(index)["image"], list(range(index)), np.ones((index, 4), "f4")) for index in range(3)]
    collate = functools.partial(ct.collate, to="torch", fields=fields)
    [(images, labels, boxes)] = DataLoader(samples, 3, num_workers=1, collate_fn=collate, timeout=120)
    assert_same(
        images.numpy(), (np.stack([x for x, _, _ in samples]) - MEAN.astype("f4")) / STD.astype("f4"), order=False
    )
    assert labels.tolist() == [[-1, -1], [0, -1], [0, 1]] and labels.dtype == torch.long
    assert boxes.offsets[0].tolist() == [0, 0, 1, 3] and isinstance(boxes.values, torch.Tensor)


@dataclasses.dataclass(frozen=True)
class Example:
    pair: tuple
    weight: float


def test_a_worker_batches_on_the_cpu_whatever_the_default_device(monkeypatch):
    monkeypatch.setattr(torch.utils.data, "get_worker_info", object)
    with torch.device("meta"):
        batch = ct.collate([np.arange(2)] * 2, to="torch")
    assert batch.is_shared()
    assert batch.tolist() == [[0, 1]] * 2


def test_leaves_keep_their_library(engine):
    batch = ct.collate([Example((np.ones(2), torch.ones(1)), index) for index in (0.5, 2)])
    assert type(batch) is Example and type(batch.pair) is tuple
    assert [type(leaf) for leaf in (*batch.pair, batch.weight)] == [np.ndarray, torch.Tensor, np.ndarray]
    assert batch.weight.tolist() == [0.5, 2]


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("order", ["C", "channels_last"])
@pytest.mark.parametrize("statistics", [(MEAN, STD), (3, 7.5), (np.arange(70.0), None), (None, STD)], ids=range(4))
def test_normalisation_is_bit_exact(engine, rng, convert, order, statistics):
    images = [values(rng, (9, 70, 3), "u1").transpose(2, 0, 1) for _ in range(3)]
    mean, std = statistics
    expected = (np.stack(images).astype("f4") - np.float32(0 if mean is None else mean)) / np.float32(
        1 if std is None else std
    )
    field = ct.Field(dtype="float32", order=order, mean=mean, std=std)
    got = np.asarray(ct.collate([{"a": {"b": convert(x)}} for x in images], fields={"a.b": field})["a"]["b"])
    assert_same(got, expected, order=False)
    assert (got if order == "C" else got.transpose(0, 2, 3, 1)).flags.c_contiguous


def test_alike_batches_are_normalised_by_one_compiled_program(monkeypatch, rng):
    samples = [torch.from_numpy(values(rng, (2, 5, 7), "u1")) for _ in range(4)]
    fields = {(): ct.Field(dtype="float32", mean=[[[1]], [[2]]], std=[[[3]], [[7]]])}
    batches = [ct.collate(samples, fields=fields) for _ in range(2)]
    monkeypatch.setattr("catenate.ops.batches.normalise", None)
    expected = (torch.stack(samples) - torch.tensor([[[1.0]], [[2.0]]])) / torch.tensor([[[3.0]], [[7.0]]])
    assert all(torch.equal(batch, expected) for batch in [*batches, ct.collate(samples, fields=fields)])


def test_padding_is_not_normalised(engine):
    for mean in (1.0, [1.0, 1.0]):
        batch = ct.collate([np.full((n, 2), 5.0) for n in (1, 2)], fields={(): ct.Field(mean=mean, std=2, pad=-9)})
        assert batch[..., 0].tolist() == [[2, -9], [2, 2]]


@pytest.mark.parametrize(
    ("other", "fields", "message"),
    [
        ({"a": {"b": np.ones(3)}}, {}, r"at field 'a.b', sample 2 has shape \(3,\), but sample 0 has shape \(2,\)"),
        ({"a": {"c": np.ones(2)}}, {}, "at field 'a.b', sample 2 has nothing"),
        ({"a": {"b": np.ones(2), "c": 1}}, {}, r"at field 'a', sample 2 has \['b', 'c'\]"),
        ({"a": 5}, {}, "at field 'a', sample 2 is of type int"),
        ({"a": {"b": None}}, {}, "at field 'a.b', sample 2 is of type NoneType"),
        ({"a": {"b": np.ones(2)}}, {"b": ct.Field()}, r"fields names \['b'\]"),
        ({"a": {"b": np.ones(2)}}, {("a", "b"): ct.Field(mean=[1, 2, 3])}, "at field 'a.b', sample 0 .* do not fit"),
        ({"a": {"b": np.ones(2)}}, {"a.b": ct.Field(dtype="int8", std=2)}, "at field 'a.b'"),
    ],
)
def test_errors_name_the_sample_and_the_field(other, fields, message):
    with pytest.raises((ValueError, TypeError), match=f"^collate: {message}"):
        ct.collate([{"a": {"b": np.ones(2)}}] * 2 + [other], fields=fields)


@pytest.mark.skipif(torch.accelerator.is_available(), reason="needs a machine with no accelerator")
def test_pinning_without_an_accelerator_warns_as_a_data_loader_does():
    with pytest.warns(UserWarning, match="no accelerator"):
        assert not ct.collate([np.ones(2)], to="torch", pin_memory=True).is_pinned()
