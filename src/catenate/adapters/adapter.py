"""What the engine needs to know of an array library."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from catenate.core.errors import Refusal
from catenate.core.options import Strategy
from catenate.core.program import Executable, Program
from catenate.core.settings import SMALLEST_POOLED
from catenate.core.spec import Spec
from catenate.core.transforms import Conversion, Element


class Adapter(ABC):
    name: str
    memory_order: int  # what order="K" means here
    backend = "cpu"
    has_negative_strides = True

    # Dtypes. None of these needs a device.

    @abstractmethod
    def dtype(self, value: Any) -> Any:
        """The library's own dtype for whatever a caller passed as one."""

    @abstractmethod
    def element(self, dtype: Any) -> Element | None:
        """None for a dtype that kernels can copy but not convert."""

    @abstractmethod
    def promote(self, dtypes: Sequence[Any], wanted: Any = None) -> Any:
        """The dtype of a join. `wanted` is the caller's choice, which may leave a length or a unit open."""

    @abstractmethod
    def can_cast(self, source: Any, target: Any, casting: str) -> bool: ...

    @abstractmethod
    def is_inexact(self, dtype: Any) -> bool: ...

    @abstractmethod
    def encode(self, value: Any, dtype: Any) -> tuple[bytes, Any]:
        """One element that holds `value` as well as it can, and the value that it then has."""

    def is_plain_data(self, dtype: Any) -> bool:
        """Whether copying the bytes copies the elements."""
        return True

    def is_cacheable(self, dtype: Any) -> bool:
        """Whether every dtype that equals this one is alike in all respects."""
        return True

    def plain_cast(self, source: Element, target: Element) -> Conversion:
        return Conversion(source, target)

    def ignored_inputs(self, inputs: Sequence[Spec], form: int) -> list[int]:
        """Empty inputs that the library leaves out whatever their shape."""
        return []

    @abstractmethod
    def error(self, refusal: Refusal, message: str) -> Exception:
        """The exception that the library raises in this case."""

    # Arrays.

    @abstractmethod
    def is_array(self, thing: Any) -> bool: ...

    @abstractmethod
    def spec(self, array: Any) -> Spec: ...

    @abstractmethod
    def address(self, array: Any) -> int:
        """Where the first element lies, in an address space that all arrays of one device share."""

    def allocate(self, spec: Spec, like: Any) -> Any:
        """A new array on the device of `like`. A large one gets pooled or huge pages, as in the compiled entry."""
        if spec.nbytes < SMALLEST_POOLED:
            return self.allocate_plainly(spec, like)
        from catenate.backends.cpu.entry.allocation import allocate_through

        library = self.entry_library()
        array = library and allocate_through(library, spec)
        return self.allocate_plainly(spec, like) if array is None else array

    def allocate_plainly(self, spec: Spec, like: Any) -> Any:
        raise NotImplementedError

    def view(self, array: Any, spec: Spec, offset: int = 0) -> Any:
        """A view of the same dtype, whose first element lies `offset` bytes after that of `array`."""
        raise NotImplementedError

    def owner_strides(self, array: Any) -> tuple[int, ...]:
        """Those of the array that this one is a view of, if there is such an array."""
        return tuple(getattr(self.owner(array), "strides", None) or ())

    def alias(self, array: Any) -> Any:
        """The same elements, whose views take no note of writes to `array`."""
        return array

    def users(self, array: Any) -> int:
        """A count that rises with every live view of an array that owns its memory, or 0 if there is none."""
        return 0

    def owner(self, array: Any) -> Any:
        """The object that keeps the array's memory alive."""
        raise NotImplementedError

    @abstractmethod
    def is_writable(self, array: Any) -> bool: ...

    def written(self, array: Any) -> None:  # noqa: B027 - most libraries keep no record
        """Tell the library that an array of the caller's has changed."""

    @abstractmethod
    def scratch(self, spec: Spec, queue: Any) -> Any:
        """An array with exactly these strides and with its memory in place, for timing."""

    def wait(self, array: Any) -> None:  # noqa: B027 - the CPU has nothing pending
        """Return once the work that writes `array` is done."""

    def prepare(self, program: Program, strategy: Strategy) -> Executable:
        from catenate.backends.cpu.executable import CpuExecutable

        return CpuExecutable(program, strategy, self.address)

    def entry_library(self) -> Any:
        """The `Library` through which the compiled entry reads these arrays, if it can."""
        return None
