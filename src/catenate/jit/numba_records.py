"""Teaches Numba about records: a `Pointer` type with fields and indexing, and the helpers that make one."""

# mypy: allow-untyped-defs, allow-untyped-decorators, allow-subclassing-any, allow-untyped-calls

import ctypes
import operator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, imputils
from numba.core.typing import templates

from catenate.core import records
from catenate.jit import declare
from catenate.jit.code import I8, I64, POINTER, is_integer, llvm_type


class Pointer(types.Type):
    """The address of a record, or of the first of many records or integers."""

    def __init__(self, kind):
        self.kind = kind
        super().__init__(f"Pointer({declare.symbol_of(kind)})")


class SharedRecord(NamedTuple):
    """Stands for a `shared` record among a function's globals."""

    kind: Any


def numba_type(kind: Any) -> Any:
    if kind is None:
        return types.void
    if is_integer(kind):
        return types.Integer.from_bitwidth(8 * ctypes.sizeof(kind))
    return Pointer(kind if issubclass(kind, records.Record) else kind._type_)


def _value_type(kind):
    """Narrow integers widen as they are read."""
    return types.int64 if is_integer(kind) else numba_type(kind)


def _field(pointer, name):
    return dict(getattr(pointer.kind, "_fields_", ())).get(name)


def _read(builder, kind, place):
    if issubclass(kind, records.Record | ctypes.Array):
        return place
    value = builder.load(builder.bitcast(place, llvm_type(kind).as_pointer()))
    return builder.sext(value, I64) if is_integer(kind) else value


def _write(context, builder, kind, place, value, value_type):
    value = context.cast(builder, value, value_type, numba_type(kind))
    builder.store(value, builder.bitcast(place, value.type.as_pointer()))


def _field_place(builder, pointer, value, name):
    return builder.gep(value, [I64(getattr(pointer.kind, name).offset)])


def _item_place(context, builder, signature, arguments):
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(arguments[0], [builder.mul(index, I64(ctypes.sizeof(signature.args[0].kind)))])


extending.register_model(Pointer)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, POINTER))
extending.typeof_impl.register(SharedRecord)(lambda value, context: Pointer(value.kind))


@imputils.lower_constant(Pointer)
def _lower_shared(context, builder, pointer, value):
    name = declare.symbol_of(pointer.kind)
    return builder.module.globals.get(name) or ir.GlobalVariable(builder.module, I8, name)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = Pointer

    def generic_resolve(self, pointer, name):
        kind = _field(pointer, name)
        return kind and _value_type(kind)


@extending.lower_getattr_generic(Pointer)
def _get_field(context, builder, pointer, value, name):
    return _read(builder, _field(pointer, name), _field_place(builder, pointer, value, name))


@extending.lower_setattr_generic(Pointer)
def _set_field(context, builder, signature, arguments, name):
    pointer, value_type = signature.args
    place = _field_place(builder, pointer, arguments[0], name)
    _write(context, builder, _field(pointer, name), place, arguments[1], value_type)


@extending.type_callable(operator.getitem)
def _type_get_item(context):
    return lambda pointer, index: _value_type(pointer.kind) if isinstance(pointer, Pointer) else None


@extending.type_callable(operator.setitem)
def _type_set_item(context):
    return lambda pointer, index, value: types.void if isinstance(pointer, Pointer) else None


@extending.lower_builtin(operator.getitem, Pointer, types.Integer)
def _get_item(context, builder, signature, arguments):
    return _read(builder, signature.args[0].kind, _item_place(context, builder, signature, arguments))


@extending.lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)
def _set_item(context, builder, signature, arguments):
    place = _item_place(context, builder, signature, arguments)
    _write(context, builder, signature.args[0].kind, place, arguments[2], signature.args[2])


def _operation(typer, emit):
    """A function of compiled code alone: `typer` gives its signature and `emit` its instructions."""

    class Typing(templates.AbstractTemplate):
        key = staticmethod(typer)

        def generic(self, arguments, keywords):
            return typer(*arguments)

    extending.lower_builtin(typer, types.VarArg(types.Any))(
        lambda context, builder, signature, arguments: emit(builder, signature.args, *arguments)
    )
    return types.Function(Typing)


def _emit_local(builder, argument_types, _):
    size = ctypes.sizeof(argument_types[0].instance_type.kind)
    with builder.goto_entry_block():
        space = builder.alloca(ir.ArrayType(I8, size))
    space.align = 64 if size >= 2048 else 8
    return builder.bitcast(space, POINTER)


def _emit_function_address(builder, argument_types, _):
    function = argument_types[0]
    result, *parameters = (
        ir.VoidType() if kind == types.void else POINTER if isinstance(kind, Pointer) else ir.IntType(kind.bitwidth)
        for kind in (function.sig.return_type, *function.sig.args)
    )
    declared = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, parameters), function.symbol)
    return builder.ptrtoint(declared, I64)


def _extreme(comparison):
    return _operation(
        lambda a, b: types.int64(types.int64, types.int64),
        lambda builder, _, a, b: builder.select(builder.icmp_signed(comparison, a, b), a, b),
    )


# What compiled code calls in place of each of these Python functions. Numba's own `int`, `min` and `max` cost
# a nested compilation each, and fail under NUMBA_DISABLE_JIT.
OPERATIONS = {
    records.at: _operation(
        lambda kind, address: numba_type(kind.instance_type.kind)(kind, types.int64),
        lambda builder, _, kind, address: builder.inttoptr(address, POINTER),
    ),
    records.words_at: _operation(
        lambda address: Pointer(ctypes.c_int64)(types.int64),
        lambda builder, _, address: builder.inttoptr(address, POINTER),
    ),
    records.local: _operation(lambda kind: numba_type(kind.instance_type.kind)(kind), _emit_local),
    ctypes.addressof: _operation(
        lambda pointer: types.int64(pointer), lambda builder, _, pointer: builder.ptrtoint(pointer, I64)
    ),
    declare.address_of: _operation(lambda function: types.int64(function), _emit_function_address),
    int: _operation(lambda truth: types.int64(types.int64), lambda builder, _, value: value),
    min: _extreme("<"),
    max: _extreme(">"),
}
