"""Compile a C function with numba once, and from then on load its machine code with llvmlite alone.

Importing numba and reading its own cache would take longer than most jobs do.
"""

import ctypes
import zlib
from contextlib import suppress
from functools import cache
from importlib import resources

import llvmlite
import llvmlite.binding as llvm

from usdx_logic.compute.cache import COMPILING, cached_path, import_source, store
from usdx_logic.progress import announce

_PRIMITIVES = resources.files(__package__).joinpath("cpu_primitives.py").read_text(encoding="utf-8")
_C_LIBRARY = {name + width for name in ("cos", "exp", "log", "pow", "sin", "sqrt") for width in ("", "f")}

Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def entry_address(source: str) -> int:
    """Of the C function `entry(slots)`, which the source defines with the help of cpu_primitives.py."""
    source = _PRIMITIVES + source
    path = cached_path(" ".join([llvmlite.__version__, llvm.get_process_triple(), *_processor(), source]), ".o.z")
    code = b""
    with suppress(OSError, zlib.error):  # the checksum keeps a damaged file from being run
        code = zlib.decompress(path.read_bytes())
    if not code:
        announce(COMPILING)
        code = _compile(source)
        store(path, zlib.compress(code))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address("entry")
    engine.detach()  # never freed, since a helper thread may be in this code as Python exits
    return address


def _compile(source: str) -> bytes:
    """The entry alone, less numba's handling of exceptions, which would need numba to be loaded."""
    entry = import_source(source).entry
    module, machine = llvm.parse_assembly(entry.inspect_llvm()), _target_machine()
    for value in (*module.functions, *module.global_variables):
        if value.name == entry.native_name:
            value.name = "entry"
        elif not value.is_declaration:
            value.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))

    imported = {function.name for function in module.functions if function.is_declaration}
    if foreign := sorted(name for name in imported - _C_LIBRARY if not name.startswith("llvm.")):
        raise NotImplementedError(f"A kernel can neither raise nor allocate, but this one calls {', '.join(foreign)}.")
    return machine.emit_object(module)


@cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _target_machine() -> llvm.TargetMachine:
    """With the options that numba gives its own."""
    name, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)
