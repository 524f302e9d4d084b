"""Runs a few Triton kernels, and lists the binaries that they leave in TRITON_CACHE_DIR."""

import hashlib
import json
import os
from pathlib import Path

import torch
import triton
import triton.language as tl

CACHE = Path(os.environ["TRITON_CACHE_DIR"])


@triton.jit
def softmax(source, target, rows, WIDTH: tl.constexpr, PROGRAMS: tl.constexpr):
    for row in tl.range(tl.program_id(0), rows, PROGRAMS):
        places = row * WIDTH + tl.arange(0, WIDTH)
        values = tl.load(source + places)
        powers = tl.exp(values - tl.max(values))
        tl.store(target + places, powers / tl.sum(powers))


@triton.jit
def square(source, target, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    matrix = tl.load(source + places)
    tl.store(target + places, tl.dot(matrix, matrix))


@triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 1024)], key=["count"])
@triton.jit
def double(source, target, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + places, 2 * tl.load(source + places, places < count), places < count)


def is_right(kernel, grid, source, expected, *arguments):
    target = torch.zeros_like(expected, device="cuda")
    kernel[grid](source.cuda(), target, *arguments)
    return torch.allclose(target.cpu(), expected, atol=1e-3)


cores = torch.cuda.get_device_properties(0).multi_processor_count
rows, matrix, long = torch.rand(500, 256), torch.rand(64, 64).half(), torch.rand(1 << 22)
count = len(long)
right = [
    is_right(softmax, (cores,), rows, rows.softmax(1), len(rows), 256, cores),
    is_right(square, (1,), matrix, matrix.float() @ matrix.float(), 64),
    is_right(double, lambda meta: (count // meta["BLOCK"],), long, 2 * long, count),
]
files = {
    str(file.relative_to(CACHE)): hashlib.sha256(file.read_bytes()).hexdigest()
    for file in CACHE.glob("*/*.cubin")
}
print(json.dumps({"files": files, "right": right}))
