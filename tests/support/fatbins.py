"""Fatbins with empty kernels, and libraries that hold them."""

import re
import struct

from bakeproof.elf.device_code import FATBIN_MAGIC
from support.native import gcc


def fatbin(*targets):
    """Each target is such as `sm_90a`, `lto_80` or, with its version, `ptx_80:8.8`."""
    entries = b""
    for target in targets:
        parts = re.fullmatch(r"(sm|ptx|lto)_(\d+)([af]?)(?::(\d+)\.(\d+))?", target)
        kind, capability, suffix, major, minor = parts.groups("0")
        number = {"ptx": 1, "sm": 2, "lto": 8}[kind]
        flags = {"": 0, "a": 1 << 20, "f": 1 << 21}[suffix]
        fields = (number, 0x101, 64, 16, int(minor), int(major), int(capability), flags)
        entries += struct.pack("<HHIQ8xHHI8xQ16x", *fields) + bytes(16)
    return FATBIN_MAGIC + struct.pack("<Q", len(entries)) + entries


def kernel_library(path, *targets, section=".nv_fatbin"):
    data = ",".join(map(str, fatbin(*targets)))
    source = f'__attribute__((section("{section}"))) const unsigned char code[] = {{{data}}};'
    gcc(path, source, "-shared", "-fPIC", "-nostdlib")
    return path
