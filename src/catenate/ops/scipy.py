"""SciPy's sparse arrays. Rows of CSR are joined on the engine; the rest goes to SciPy."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from catenate.core import hooks, rules
from catenate.core.errors import log_hand_over
from catenate.core.options import Options
from catenate.core.spec import Spec
from catenate.ops import numpy
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.families import Family
from catenate.ops.join import concat


def _spec(matrix: Any) -> Spec:
    return matrix if isinstance(matrix, Spec) else Spec.of(matrix.shape, matrix.dtype, None, "cpu")


def _join_rows(matrices: Sequence[Any], dtype: Any) -> Any:
    counts, heights = [int(m.indptr[-1]) for m in matrices], [len(m.indptr) - 1 for m in matrices]
    starts, shape = [0, *itertools.accumulate(counts)], (sum(heights), matrices[0].shape[1])
    index_dtype = np.int32 if max(starts[-1], *shape) < 2**31 else np.int64
    data = concat([m.data[:count] for m, count in zip(matrices, counts)], dtype=dtype, casting="unsafe")
    indices = concat([m.indices[:count] for m, count in zip(matrices, counts)], dtype=index_dtype)
    pointers = concat([matrices[0].indptr, *[m.indptr[1:] for m in matrices[1:]]], dtype=index_dtype)
    pointers[1:] += np.array(starts[:-1], index_dtype).repeat(heights)
    is_array = any(isinstance(matrix, scipy.sparse.sparray) for matrix in matrices)
    return (scipy.sparse.csr_array if is_array else scipy.sparse.csr_matrix)((data, indices, pointers), shape)


def _usual_join(function: Any, matrices: Sequence[Any], axis: int, out: Any) -> Any:
    row = matrices[0].shape[1:]
    fits = function is concat and axis == 0 and out is None and row and all(m.shape[1:] == row for m in matrices)
    return _join_rows(matrices, None) if fits else None


hooks.USUAL_JOINS |= dict.fromkeys((scipy.sparse.csr_array, scipy.sparse.csr_matrix), _usual_join)


class SparseFamily(Family):
    name = "SciPy sparse"

    def join(self, call: JoinCall) -> Any:
        matrices, options = call.arrays, call.options
        if call.form not in (rules.CONCAT, rules.HSTACK, rules.VSTACK) or call.out is not None:
            raise TypeError("sparse matrices can only be joined on one of their two axes, and not into out")
        for name in options.changed.keys() - {"dtype", "casting"}:
            raise TypeError(f"{name} cannot be used with sparse matrices")
        for index, matrix in enumerate(matrices):
            if not scipy.sparse.issparse(matrix) or matrix.ndim != 2:
                raise TypeError(f"input {index} is not a sparse matrix with two axes, but others are")
        output = numpy.FAMILY.validate(call._replace(arrays=list(map(_spec, matrices)))).output
        assert output is not None
        on_rows = call.form != rules.HSTACK and (call.axis or 0) % 2 == 0
        formats = {matrix.format for matrix in matrices}
        if on_rows and formats == {"csr"}:
            numpy.FAMILY.connect(call)
            return _join_rows(matrices, output.dtype)
        log_hand_over(call.name, "SciPy", "only rows of CSR are joined on the engine")
        join = scipy.sparse.vstack if on_rows else scipy.sparse.hstack
        return join(matrices, format=formats.pop() if len(formats) == 1 else None, dtype=output.dtype)

    def split(self, call: SplitCall) -> list[Any]:
        if call.form == rules.UNSTACK or call.axis is None or call.out is not None or call.options != Options():
            raise TypeError("a sparse matrix can only be cut on one of its two axes, and not into out")
        inputs = call.inputs and list(map(_spec, call.inputs))
        specs, _, requests = numpy.FAMILY.checked_outs(call._replace(whole=_spec(call.whole), inputs=inputs))
        log_hand_over(call.name, "SciPy", "sparse matrices are cut by slicing")
        whole, keys = call.whole.tocsr(), call.keys([spec.shape for spec in specs])
        return [
            None if request == "null" else whole[key].astype(spec.dtype).asformat(call.whole.format)
            for spec, key, request in zip(specs, keys, requests)
        ]


FAMILY = SparseFamily()
