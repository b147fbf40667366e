"""Loads a torch export for a GPU that is not here.

Its source is compiled for the real chip, with the export's own options. The host code of that build runs, against
runtime.cpp. The kernels that run are the same text, compiled for the instruction model.
"""

import ctypes
import functools
import gc
import importlib.util
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from unittest import mock

import torch
from torch.utils import cpp_extension
from torch.utils.hipify import hipify_python

HERE = Path(__file__).parent


def import_file(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def kernels_of(source):
    """The kernels' part of a source export, with the model's PTX wrappers in place of its own, and their addresses."""
    text = source[
        re.search(r"^namespace \w+::tb_", source, re.MULTILINE).start() : source.index("#include <array>\n")
    ]
    names = []
    for space, body in re.findall(
        r"^namespace (\w+::tb_\w+) \{(.*?)^\}  // namespace \1$", text, re.MULTILINE | re.DOTALL
    ):
        names += [f"{space}::{getter}()" for getter in re.findall(r"static auto (tb_kernel_\d+)", body)]
    wrappers = r"namespace tilebook::ptx \{.*?\}  // namespace tilebook::ptx"
    text, count = re.subn(
        wrappers, "namespace tilebook::ptx { using namespace ::tilebook::ptx; }", text, flags=re.DOTALL
    )
    text = re.sub(
        r"struct alignas\(64\) TensorMap \{.*?\};", "using ::tilebook::TensorMap;", text, flags=re.DOTALL
    )
    headers = ["math", "memory", "sleep", "sync", "tcgen05", "tma"] if count else []
    return "".join(f"#include <tilebook/ptx/{name}.hpp>\n" for name in headers) + text, names


class Gpu:
    def __init__(self, build, arch, compiler):
        self.build, self.arch, self.compiler = Path(build), arch, compiler
        self.runtime = ctypes.CDLL(self.build / "lib/libmodel_runtime.so", os.RTLD_GLOBAL)

    def load(self, path):
        """The module in this file, built, and taking tensors that are in the host's memory."""
        module = import_file(Path(path).stem, path)
        assert module.DEVICE_TYPE == "cuda"
        module.DEVICE_TYPE = "cpu"
        with (
            mock.patch.object(cpp_extension, "load_inline", self.load_inline),
            mock.patch.dict(os.environ, TORCH_EXTENSIONS_DIR=os.path.abspath("extensions")),
        ):
            module.build()
        for kernels in module.build():
            for name in {"run", "pack"} & set(dir(kernels)):
                setattr(kernels, name, functools.partial(self.call, getattr(kernels, name)))
        return module

    def call(self, function, pointers, *rest):
        """The kernels may touch the tensors that they are given, and no more."""
        self.runtime.stand_in_forget_buffers()
        sizes = {each.data_ptr(): each.untyped_storage().nbytes() for each in live_tensors()}
        for pointer in filter(None, pointers):
            self.runtime.stand_in_add_buffer(ctypes.c_void_p(pointer), ctypes.c_size_t(sizes[pointer]))
        function(pointers, *rest)

    def load_inline(
        self, name, binding, source, extra_cuda_cflags, extra_include_paths=(), no_implicit_headers=False
    ):
        assert no_implicit_headers
        folder = Path(tempfile.mkdtemp(dir=".")).resolve()
        flags = shlex.split(" ".join(extra_cuda_cflags))
        if self.arch.startswith("gfx"):
            assert os.environ["PYTORCH_ROCM_ARCH"] == self.arch and f"--offload-arch={self.arch}" in flags
            source = self.after_hipify(folder, source, *extra_include_paths)
            headers = [f"-I{HERE}", f"-I{self.build}/share/tilebook/hip"]
            flags = [
                "-x",
                "hip",
                "-nogpuinc",
                "-nogpulib",
                "-fPIC",
                *headers,
                *cpp_extension.COMMON_HIPCC_FLAGS,
                *flags,
            ]
        else:
            assert any(flag.endswith(f"code={self.arch}") for flag in flags)
            flags = ["-Xcompiler=-fPIC", *cpp_extension.COMMON_NVCC_FLAGS, *flags]

        kernels, names = kernels_of(source)
        stubs = "".join(f"  *stubs++ = (const void*){each};\n" for each in names)
        (folder / "real.cu").write_text(
            source + f'extern "C" void list_stubs(const void** stubs) {{\n{stubs}}}\n'
        )
        (folder / "model.cpp").write_text(kernels)
        for command in (
            [self.compiler, *flags, "-c", "real.cu", "-o", "real.o"],
            ["c++", "-shared", self.binding(binding), "real.o", "-o", "extension.so"],
            [
                self.build / "bin/compile_for_model",
                self.arch,
                folder / "model.cpp",
                "model.so",
                *("*" + each for each in names),
            ],
        ):
            subprocess.run(command, cwd=folder, check=True)

        flags = sys.getdlopenflags()
        sys.setdlopenflags(os.RTLD_LAZY)  # the runtime lacks what `<<<>>>` would call
        extension = import_file(f"{name}.extension", folder / "extension.so")
        sys.setdlopenflags(flags)
        stubs = (ctypes.c_void_p * len(names))()
        ctypes.CDLL(folder / "extension.so", os.RTLD_NOLOAD).list_stubs(stubs)
        self.runtime.stand_in_load(self.arch.encode(), bytes(folder / "model.so"), stubs, len(names))
        return extension

    @staticmethod
    def after_hipify(folder, source, included):
        """The kernels' source, which the rewriting that PyTorch does on ROCm must leave alone."""
        before = Path(included, "kernels.inc").read_text()
        (folder / "cuda.cu").write_text(source)
        results = hipify_python.hipify(
            str(folder),
            output_directory=str(folder),
            header_include_dirs=[included],
            extra_files=[str(folder / "cuda.cu")],
            is_pytorch_extension=True,
            show_progress=False,
        )
        rewritten = Path(results[str(folder / "cuda.cu")].hipified_path or folder / "cuda.cu")
        assert rewritten.read_text().endswith(source) and os.listdir(included) == ["kernels.inc"]
        assert Path(included, "kernels.inc").read_text() == before
        return before

    @staticmethod
    @functools.cache
    def binding(text):
        folder = Path(tempfile.mkdtemp(dir=".")).resolve()
        (folder / "binding.cpp").write_text(text)
        headers = [*cpp_extension.include_paths(), sysconfig.get_path("include"), f"{sys.prefix}/include"]
        options = [
            "-std=c++17",
            "-fPIC",
            "-DTORCH_EXTENSION_NAME=extension",
            *(f"-isystem{each}" for each in headers),
        ]
        subprocess.run(["c++", *options, "-c", "binding.cpp"], cwd=folder, check=True)
        return folder / "binding.o"


def live_tensors():
    return (each for each in gc.get_objects() if type(each) is torch.Tensor)
