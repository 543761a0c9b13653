"""Fixing the choices of a join once, to run it many times."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.errors import Unserved
from catenate.core.options import ANY_STRATEGY, DEFAULTS, LAUNCHES, Options, Strategy, one_of
from catenate.core.program import Executable, Report
from catenate.core.shortcut import Function, Redirectable, redirectable
from catenate.core.spec import Spec
from catenate.ops.calls import JoinCall
from catenate.ops.families import as_list, family_for, family_of, worded
from catenate.ops.join import concat, join_call, run_join
from catenate.ops.split import run_gradient
from catenate.ops.validate import named_options, validate
from catenate.planning.cache import MOST_CACHED_INPUTS, cached
from catenate.planning.explain import explanation

# The length that stands for an unknown one, where a plan must be tried out before any arrays arrive.
_SAMPLE_LENGTH = 64


class Request(NamedTuple):
    """All that a plan is made from."""

    inputs: tuple[Any, ...]  # specs
    axis: int | None
    options: Options
    strategy: Strategy
    tune: bool


def _adapter_of(specs: Sequence[Spec]) -> Adapter:
    return family_of([spec._replace(detail=None) for spec in specs[:1]]).adapter


def _name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _mismatch(given: Any, planned: Any) -> str | None:
    if given == planned:
        return None
    shapes_agree = len(given.shape) == len(planned.shape) and all(
        extent in (None, own) for own, extent in zip(given.shape, planned.shape)
    )
    if not shapes_agree:
        return f"has shape {given.shape}, but the plan is for shape {planned.shape}"
    if given.dtype is not planned.dtype and _name(given.dtype) != _name(planned.dtype):
        return f"has dtype {given.dtype}, but the plan is for {planned.dtype}"
    if planned.device not in (given.device, given.device.partition(":")[0]):
        return f"is on device {given.device}, but the plan is for {planned.device}"
    if type(given.detail) is not type(planned.detail):
        return f"is {given}, but the plan is for {planned}"
    return None


@redirectable
class Plan(Redirectable):
    """A join whose inputs' count, shapes, dtypes and device are fixed. `plan` makes one.

    Calling it joins arrays of any strides. `inputs` and `output` are its `Spec`s. It is safe to share between threads.
    """

    def __init__(self, request: Request) -> None:
        self._request, self._strategy = request, request.strategy
        self._family = family_for(self._call(list(request.inputs)))
        status = self._family.validate(self._call(list(request.inputs)))
        self.inputs: list[Any] = status.inputs or []
        self.output: Any = status.output
        self._is_open = any(None in spec.shape for spec in self.inputs)
        self._is_plain = request.options.block is None and all(
            not spec.detail and spec.device == "cpu" for spec in self.inputs
        )
        self._accepted: list[Any] = []  # the outlines of the last arrays that fitted
        self._executable = self._prepare(self._strategy)
        if request.strategy.kernel and not self._is_open and request.strategy.kernel not in self.candidates:
            raise ValueError(f"kernel {request.strategy.kernel!r} cannot serve this join; {list(self.candidates)} can")
        if request.tune and request.strategy.kernel is None:
            from catenate.planning.tuner import best_strategy

            self._strategy = best_strategy(_adapter_of(self.inputs), self._executable, self._prepare, self._strategy)
            self._executable = self._prepare(self._strategy)

    def _call(self, arrays: list[Any], strategy: Strategy = ANY_STRATEGY) -> JoinCall:
        request = self._request
        return join_call(concat, rules.CONCAT, arrays, request.axis, None, None, request.options, strategy)

    def _prepare(self, strategy: Strategy) -> Executable:
        samples = [
            spec._replace(shape=tuple(_SAMPLE_LENGTH if extent is None else extent for extent in spec.shape))
            for spec in self.inputs
        ]
        return self._family.prepare(self._call(samples, strategy))

    @cached_property
    def _report(self) -> Report:
        return self._executable.report()

    @property
    def kernel(self) -> str | None:
        """The kernel that moves the most bytes. While lengths are open, only a forced one is known."""
        return self._strategy.kernel if self._is_open else self._report.kernel

    @property
    def candidates(self) -> list[str]:
        """The kernels that can be forced. One that serves only some of the moves leaves the rest to the selector."""
        return list(self._report.candidates)

    def explain(self) -> str:
        """The moves, the kernels and why others lost, the constants, and the threads or work sizes."""
        sample_length = _SAMPLE_LENGTH if self._is_open else None
        return explanation(
            self.inputs,
            self._request.axis,
            self.output,
            self._executable.program,
            self._report,
            sample_length,
        )

    def _checked(self, given: Any) -> list[Any]:
        arrays = as_list(given)
        if len(arrays) != len(self.inputs):
            raise ValueError(f"plan: there are {len(arrays)} inputs, but the plan is for {len(self.inputs)}")
        try:
            outlines = list(map(self._family.outline, arrays))
        except AttributeError:  # Specs, lists, or arrays of another kind
            outlines = []
        if outlines and outlines == self._accepted:
            return arrays
        family = family_of(arrays)
        for index, (array, planned) in enumerate(zip(arrays, self.inputs)):
            if problem := _mismatch(family.spec(array), planned):
                raise ValueError(f"plan: input {index} {problem}")
        self._accepted = [] if Spec in map(type, arrays) else outlines
        return arrays

    def _attach(self, function: Redirectable, fallback: Callable[..., Any], presets: dict[str, Any]) -> None:
        if self._is_plain and not function._entry:
            from catenate.planning import shortcuts

            presets |= {"axis": self._request.axis, **self._request.options.changed}
            shortcuts.attach(function, fallback, rules.CONCAT, presets, self._strategy, self.inputs)

    def _options_for(self, out: Any) -> Options:
        """An `out` settles the dtype, so it must be the planned one."""
        options = self._request.options
        if out is None or options.dtype is None or not hasattr(out, "dtype"):
            return options
        if _name(out.dtype) != _name(options.dtype):
            raise ValueError(f"plan: out has dtype {out.dtype}, but the plan is for {options.dtype}")
        return options._replace(dtype=None)

    def _run(self, arrays: Sequence[Any], out: Any = None) -> Any:
        request = self._request
        if not self._is_plain and request.options is DEFAULTS and self._strategy == ANY_STRATEGY:
            return concat(self._checked(arrays), request.axis, out)
        return run_join(
            concat,
            rules.CONCAT,
            self._checked(arrays),
            request.axis,
            None,
            out,
            self._options_for(out),
            self._strategy,
        )

    def __call__(self, arrays: Sequence[Any], out: Any = None) -> Any:
        self._attach(self, self._run, {})
        return self._run(arrays, out)

    def bind(self, arrays: Sequence[Any], out: Any = None) -> Callable[[], Any]:
        """A function of no arguments that joins these arrays into `out`. It checks them again on every call."""
        fixed = tuple(self._checked(arrays))
        if not (status := validate(fixed, self._request.axis, out, **self._options_for(out).changed)):
            raise ValueError(status.message)
        bound = BoundPlan(lambda: self._run(fixed, out))
        self._attach(bound, bound.run, {"arrays": fixed, "out": out})
        return bound

    def backward(self, grad: Any, inputs: Sequence[Any], out: Any = None, req: Any = "write") -> list[Any]:
        """As `concat_grad`, through the plan's scales and padding."""
        options = self._request.options
        if options.clip is not None or options.broadcast:
            raise ValueError(f"plan: backward cannot go through {'broadcast' if options.broadcast else 'clip'}")
        gradients = self._backward(grad, inputs, out, req)
        if self._is_plain and "backward" not in vars(self):
            from catenate.planning import shortcuts

            quick, presets = Function(self.backward), {"axis": self._request.axis, **self._backward_options.changed}
            shortcuts.admit(_adapter_of(self.inputs))
            shortcuts.attach(
                quick, self._backward, rules.GRADIENT, presets, self._strategy._replace(kernel=None), self.inputs
            )
            vars(self)["backward"] = quick
        return gradients

    @cached_property
    def _backward_options(self) -> Options:
        return Options(scales=self._request.options.scales, pad=self._request.options.pad).checked()

    def _backward(self, grad: Any, inputs: Sequence[Any], out: Any = None, req: Any = "write") -> list[Any]:
        options, strategy = self._backward_options, self._strategy._replace(kernel=None)
        return run_gradient(grad, self._checked(inputs), self._request.axis, None, out, req, options, strategy)

    def __reduce__(self) -> tuple[Any, ...]:
        return _cached_plan, (self._request,)

    def __repr__(self) -> str:
        return f"<plan of {len(self.inputs)} inputs on axis {self._request.axis} to {self.output}>"


@redirectable
class BoundPlan(Redirectable):
    def __init__(self, run: Callable[[], Any]) -> None:
        self.run = run

    def __call__(self) -> Any:
        return self.run()


def _cached_plan(request: Request) -> Plan:
    dtypes = {request.options.dtype, *(spec.dtype for spec in request.inputs)} - {None}
    keep = len(request.inputs) <= MOST_CACHED_INPUTS and all(map(_adapter_of(request.inputs).is_cacheable, dtypes))
    return cached(Plan, request, distinction=request.options.exact_numbers, keep=keep)


def _check_backend(adapter: Adapter, backend: Any) -> None:
    if one_of(backend, "backend", (None, "cpu", "opencl", "cuda")) not in (None, adapter.backend):
        raise ValueError(f"backend is {backend!r}, but the inputs live on {adapter.backend!r}")


def plan(
    inputs: Sequence[Any],
    axis: SupportsIndex | None = 0,
    *,
    kernel: str | None = None,
    launch: str | None = None,
    backend: str | None = None,
    queue: Any = None,
    tune: bool = False,
    block: int | None = None,
    quantization: tuple[float, int] | None = None,
    dim: SupportsIndex | None = None,
    **options: Any,
) -> Plan:
    """Check a join of arrays or `Spec`s, and compile all it needs. The options are those of `concat`.

    `kernel` forces one of `candidates`, and `launch` is "fused" or "per_input". With `tune`, the candidates are
    timed on scratch buffers and the winner is remembered on disk. An extent of None serves any length.
    `block` (0 for plain) and `quantization` (a scale and a zero point) choose the layout of the result.

    >>> join = ct.plan([ct.Spec((None, 2), "int64")] * 2)
    >>> join([np.array([[1, 2]]), np.array([[3, 4], [5, 6]])]).shape
    (3, 2)
    """
    family = None
    try:
        strategy = Strategy(kernel, one_of(launch, "launch", LAUNCHES), queue, backend)
        call = join_call(
            concat,
            rules.CONCAT,
            inputs,
            axis,
            dim,
            None,
            named_options(options | {"block": block, "quantization": quantization}),
            strategy,
        )
        family = family_for(call)
        specs = tuple(map(family.spec, call.arrays))
        _check_backend(_adapter_of(specs), backend)
        dtype = None if call.options.dtype is None else _adapter_of(specs).dtype(call.options.dtype)
        return _cached_plan(
            Request(specs, call.axis, call.options._replace(dtype=dtype).checked(), strategy, bool(tune))
        )
    except Unserved as reason:
        raise TypeError(f"plan: {reason}, so the engine has no plan for this join") from None
    except (ValueError, TypeError) as error:
        raise worded(error, "plan", family) from error.__cause__
