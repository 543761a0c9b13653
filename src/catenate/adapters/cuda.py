"""What the adapters of libraries on CUDA share."""

from abc import abstractmethod
from typing import Any

from catenate.adapters.adapter import Adapter
from catenate.core.options import Strategy
from catenate.core.program import Executable, Program
from catenate.core.spec import Spec

NOT_ASKED = "the CUDA back end has not yet run on a GPU, and serves only plans that ask for backend='cuda'"


class CudaAdapter(Adapter):
    backend = "cuda"

    @abstractmethod
    def current_stream(self, array: Any) -> int:
        """The handle of the library's current stream on the array's device."""

    def allocate(self, spec: Spec, like: Any) -> Any:
        return self.allocate_plainly(spec, like)

    def prepare(self, program: Program, strategy: Strategy) -> Executable:
        if strategy.backend != "cuda":
            raise TypeError(NOT_ASKED)
        from catenate.backends.gpu.cuda import CudaExecutable

        return CudaExecutable(program, strategy, self)

    def entry_library(self) -> Any:
        return None
