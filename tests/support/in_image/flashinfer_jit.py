"""Compiles and links one of FlashInfer's kernels, as a server's first request does."""

import ctypes
import json
import os
import subprocess

from flashinfer.jit.page import gen_page_module
from vllm.utils.flashinfer import has_flashinfer

module = gen_page_module()
library = module.jit_library_path
built_before = library.exists()
module.build(verbose=False)
dynamic_section = subprocess.check_output(["readelf", "--dynamic", library], text=True)
try:
    ctypes.CDLL("libcuda.so.1")
    driver_found = True
except OSError:
    driver_found = False

answer = {
    "has_flashinfer": has_flashinfer(),
    "built_before": built_before,
    "owner": library.stat().st_uid,
    "user": os.getuid(),
    "dynamic_section": dynamic_section,
    "driver_found": driver_found,
}
print(json.dumps(answer))
