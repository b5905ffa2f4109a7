"""Turn a function of LLVM IR into machine code, in memory. Nothing is written to disk."""

import ctypes
from functools import cache, lru_cache
from threading import Lock
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from linescan.core.errors import BackendError
from linescan.jit.code import Code

_ONE_AT_A_TIME = Lock()  # Cameras start side by side, and share LLVM's context.


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    @property
    def lanes(self) -> int:
        """Floats in a vector. Where registers are narrower, as on Arm, LLVM takes two."""
        return 16 if "+avx512f" in self.features.split(",") else 8


@cache
def host() -> Processor:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # The system does not tell, and the processor's name must do.
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


class Function:
    """Takes addresses and integers, and releases the GIL while it runs."""

    def __init__(self, source: str) -> None:
        try:
            llvm.check_jit_execution()
        except OSError as error:
            raise BackendError(
                "this process may not run the code that it compiles; "
                "turn off MemoryDenyWriteExecute, or allow execmem in SELinux"
            ) from error
        with _ONE_AT_A_TIME:
            self._owner = llvm.create_mcjit_compiler(*_optimised(source, host()))
            self._owner.finalize_object()
            self._address = self._owner.get_function_address("run")

    def __call__(self, *arguments: int) -> None:
        ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(arguments))(self._address)(*arguments)


_function_of = lru_cache(maxsize=32)(Function)


def compiled(code: Code) -> Function:
    """Equal code is compiled once, so cameras that share a model share its function."""
    return _function_of(str(code))


def _optimised(source: str, processor: Processor) -> tuple[Any, Any]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(processor.triple)
    machine = target.create_target_machine(processor.name, processor.features, opt=2, jit=True)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    # The code is written as it should run, so the slow general optimiser has nothing to add.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module, machine
