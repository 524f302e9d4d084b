"""A worker's collections skip the imported modules, and still free every cycle that is garbage."""

import contextlib
import gc
import weakref
from unittest import mock

from _cases import prove
from vllm.v1.worker import worker_base


class Worker:
    def __init__(self, **_arguments):
        self.buffer = Cycle()


class Cycle:
    """Stands for an object that holds device memory, and that only a collection frees."""

    def __init__(self):
        self.itself = self


def start_worker():
    config = mock.MagicMock()
    config.parallel_config.worker_cls = f"{__name__}.Worker"
    config.parallel_config.worker_extension_cls = None
    worker_base.set_current_vllm_config = lambda _config: contextlib.nullcontext()
    worker_base.worker_receiver_cache_from_config = mock.Mock()
    wrapper = worker_base.WorkerWrapperBase()
    with mock.patch("vllm.plugins.load_general_plugins"):
        wrapper.init_worker([{"vllm_config": config}])
    return wrapper.worker


def a_collection_skips_the_imported_modules():
    start_worker()
    walked = any(one is worker_base.WorkerWrapperBase for one in gc.get_objects())
    assert not walked, "a collection still walks through the imported modules"


def garbage_from_before_and_after_is_freed():
    gc.disable()
    earlier = weakref.ref(Cycle())
    worker = start_worker()
    later = weakref.ref(worker.buffer)
    del worker.buffer
    gc.collect()
    assert (earlier(), later()) == (None, None), "a cycle was frozen"


prove(a_collection_skips_the_imported_modules, garbage_from_before_and_after_is_freed)
