"""What Kubernetes and OpenShift expect: any UID in group 0, with no passwd entry."""

import pytest

from bakeproof.profiles.engines import VLLM
from bakeproof.profiles.packages import FLASHINFER, HUGGING_FACE_HOME, TRITON
from bakeproof.smoke.container import ARBITRARY_USER, Container

_WRITE_CACHES = """
import os, sys, tempfile
for folder in map(os.path.expanduser, sys.argv[1:]):
    os.makedirs(folder, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
"""
_WRITE_JIT_FOLDER = """
import tempfile
from flashinfer.jit.env import FLASHINFER_JIT_DIR
FLASHINFER_JIT_DIR.mkdir(parents=True, exist_ok=True)
tempfile.TemporaryFile(dir=FLASHINFER_JIT_DIR).close()
"""


def test_any_user_starts_vllm(image: Container) -> None:
    image.output("vllm", "--version", user=ARBITRARY_USER, setup=image.without_device)


def test_any_user_starts_the_router(image: Container) -> None:
    image.output("vllm-router", "--help", user=ARBITRARY_USER)


def test_any_user_has_a_name(image: Container) -> None:
    """torch's compiler names its cache after the user."""
    assert image.python("import getpass; print(getpass.getuser())", user=ARBITRARY_USER)


def test_any_user_can_write_the_caches(image: Container) -> None:
    caches = filter(None, (*VLLM.caches, HUGGING_FACE_HOME, TRITON.cache))
    folders = [cache.locate(image.env, home="~")[0] for cache in caches]
    image.python(_WRITE_CACHES, *folders, user=ARBITRARY_USER)


def test_any_user_can_keep_compiled_kernels(image: Container) -> None:
    if FLASHINFER.distribution not in image.distributions:
        pytest.skip("the image has no FlashInfer")
    image.python(_WRITE_JIT_FOLDER, user=ARBITRARY_USER, setup=image.without_device)


def test_kubernetes_can_tell_whether_the_user_is_root(image: Container) -> None:
    user = image.user.partition(":")[0]
    assert user in ("", "root") or user.isdigit(), f"runAsNonRoot needs a number for USER {user}"
