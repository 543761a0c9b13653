"""Runs MXNet's joins in an interpreter that has MXNet and not catenate: `mxnet_oracle.py REQUESTS ANSWERS`.

The two sides have different NumPy versions, so arrays travel in .npz files, named `case.role.index`.
"""

import sys

import mxnet as mx
import numpy as np


def join_and_gradient(arrays, axis, grad):
    inputs = [mx.nd.array(x, dtype=x.dtype) for x in arrays]
    for x in inputs:
        x.attach_grad()
    with mx.autograd.record():
        joined = mx.nd.concat(*inputs, dim=axis)
    joined.backward(mx.nd.array(grad, dtype=grad.dtype))
    return [joined, *(x.grad for x in inputs)]


def quantized_join(arrays, axis, ranges):
    """The data, the minimum and the maximum."""
    inputs = [mx.nd.array(x, dtype=x.dtype) for x in arrays]
    bounds = [mx.nd.array([bound]) for bound in ranges.flat]
    return mx.nd.contrib.quantized_concat(*inputs, *bounds, dim=axis, num_args=len(inputs))


def main(requests_path, answers_path):
    requests, answers = np.load(requests_path), {}
    for case in {name.split(".")[0] for name in requests}:
        arrays = [requests[f"{case}.input.{index}"] for index in range(requests[f"{case}.count"])]
        function, extra = (join_and_gradient, "grad") if f"{case}.grad" in requests else (quantized_join, "ranges")
        results = function(arrays, int(requests[f"{case}.axis"]), requests[f"{case}.{extra}"])
        answers.update({f"{case}.result.{index}": x.asnumpy() for index, x in enumerate(results)})
    np.savez(answers_path, **answers)


if __name__ == "__main__":
    with mx.np_shape():  # otherwise an extent of 0 means an unknown one
        main(*sys.argv[1:])
