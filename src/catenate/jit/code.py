"""An LLVM IR builder with the few conveniences that hand-emitted functions need."""

import ctypes
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir

from catenate.core.records import c_type
from catenate.jit.declare import symbol_of

Value: TypeAlias = Any

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
POINTER = I8.as_pointer()


def c_signature(function: Callable[..., Any]) -> tuple[Any, list[Any]]:
    """The ctypes types of a function's result and parameters."""
    signature = inspect.signature(function)
    return c_type(signature.return_annotation), [c_type(p.annotation) for p in signature.parameters.values()]


def is_integer(kind: Any) -> bool:
    return kind in (ctypes.c_int8, ctypes.c_int16, ctypes.c_int32, ctypes.c_int64)


def llvm_type(kind: Any) -> Any:
    """Records and arrays are passed by address."""
    if kind is None:
        return ir.VoidType()
    return ir.IntType(8 * ctypes.sizeof(kind)) if is_integer(kind) else POINTER


def declare(module: ir.Module, function: Callable[..., Any]) -> Any:
    name = symbol_of(function)
    if name in module.globals:
        return module.globals[name]
    result, parameters = c_signature(function)
    return ir.Function(module, ir.FunctionType(llvm_type(result), map(llvm_type, parameters)), name)


def word(value: int | Value) -> Value:
    return I64(value) if isinstance(value, int) else value


def vector(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes)


class Code(ir.IRBuilder):  # type: ignore[misc]
    """Writes the body of one function. Addresses are 64-bit integers."""

    def __init__(self, module: ir.Module, function: Callable[..., Any]) -> None:
        super().__init__(declare(module, function).append_basic_block())
        self.callees: list[Callable[..., Any]] = []

    def invoke_function(self, function: Callable[..., Any], *arguments: Value) -> Value:
        self.callees.append(function)
        return self.call(declare(self.module, function), [word(argument) for argument in arguments])

    def call_named(self, name: str, result: Any, *arguments: Value) -> Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(self.module.globals.get(name) or ir.Function(self.module, signature, name), arguments)

    def call_pointer(self, pointer: Value, arguments: Sequence[Value]) -> Value:
        signature = ir.FunctionType(self.function.ftype.return_type, [value.type for value in arguments])
        return self.call(self.inttoptr(pointer, signature.as_pointer()), arguments)

    def pointer(self, kind: Any, address: Value, offset: int | Value = 0) -> Value:
        start = address if address.type == POINTER else self.inttoptr(address, POINTER)
        return self.bitcast(self.gep(start, [word(offset)]), kind.as_pointer())

    def read(self, kind: Any, address: Value, offset: int | Value = 0) -> Value:
        return self.load(self.pointer(kind, address, offset), align=1)

    def write(self, value: Value, address: Value, offset: int | Value = 0) -> None:
        self.store(value, self.pointer(value.type, address, offset), align=1)

    def stream(self, value: Value, address: Value, offset: int | Value, alignment: int) -> None:
        """Store past the caches."""
        store = self.store(value, self.pointer(value.type, address, offset), align=alignment)
        store.set_metadata("nontemporal", self.module.add_metadata([I32(1)]))

    def prefetch(self, address: Value, offset: int | Value = 0) -> None:
        self.call_named("llvm.prefetch.p0", ir.VoidType(), self.pointer(I8, address, offset), I32(0), I32(3), I32(1))

    def times(self, value: Value, factor: int | Value) -> Value:
        return self.mul(value, word(factor))

    def shuffle(self, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        return self.shuffle_vector(first, second, vector(I32, len(lanes))(list(lanes)))

    def splat(self, value: Value, lanes: int) -> Value:
        single = self.insert_element(vector(value.type, 1)(ir.Undefined), value, I32(0))
        return self.shuffle(single, single, [0] * lanes)

    @contextmanager
    def loop(self, start: int | Value, stop: int | Value, step: int = 1) -> Iterator[Value]:
        """`for index in range(start, stop, step)`."""
        before = self.block
        test, body, after = (self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        index = self.phi(I64)
        index.add_incoming(word(start), before)
        self.cbranch(self.icmp_signed("<", index, word(stop)), body, after)
        self.position_at_end(body)
        yield index
        index.add_incoming(self.add(index, word(step)), self.block)
        self.branch(test)
        self.position_at_end(after)

    def cases(self, value: Value, options: Sequence[int]) -> Iterator[int]:
        """Yield each option with the builder inside its branch. Other values do nothing."""
        after = self.append_basic_block()
        switch = self.switch(value, after)
        for option in options:
            branch = self.append_basic_block()
            switch.add_case(word(option), branch)
            self.position_at_end(branch)
            yield option
            if not self.block.is_terminated:
                self.branch(after)
        self.position_at_end(after)
