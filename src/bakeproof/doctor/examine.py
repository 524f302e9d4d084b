"""Runs every check at once, and answers on time whatever hangs."""

from functools import partial

from bakeproof.doctor.accelerator import Backend, detect_backend
from bakeproof.doctor.cann import check_cann_devices, check_cann_driver
from bakeproof.doctor.cuda import check_cuda_devices, check_cuda_driver
from bakeproof.doctor.deadline import Background, Deadline
from bakeproof.doctor.kv_stores import kv_store_tasks
from bakeproof.doctor.launch import Launch, Program
from bakeproof.doctor.model_files import check_model, must_download
from bakeproof.doctor.network import Network, Resolver, system_resolver
from bakeproof.doctor.ports import check_ports
from bakeproof.doctor.redaction import redact
from bakeproof.doctor.result import Result, Task, Topic
from bakeproof.doctor.storage import check_caches, check_shared_memory
from bakeproof.doctor.vineyard import vineyard_tasks
from bakeproof.doctor.workers import worker_tasks

DEFAULT_TIMEOUT = 3.0
# Time for a check that has itself timed out to say so, which is the more useful answer.
_GRACE = 0.5


def examine(
    launch: Launch, timeout: float = DEFAULT_TIMEOUT, resolver: Resolver = system_resolver
) -> list[Result]:
    network = Network(launch.env, Deadline(timeout), resolver)
    patience = Deadline(timeout + _GRACE)
    tasks = [Task(Topic("port"), partial(check_ports, launch))]
    if launch.program is Program.ROUTER:
        tasks += worker_tasks(launch, network)
    else:
        tasks = _machine_tasks(launch, network.deadline) + tasks
        tasks += vineyard_tasks(launch, network) + kv_store_tasks(launch, network)

    running = [(task.topic, Background(task.run)) for task in tasks]
    results = list(launch.problems)
    for topic, call in running:
        try:
            results += call.result(patience)
        except TimeoutError:
            hint = "a mount or a service is stuck, or needs a longer --timeout"
            results.append(topic.error("timed-out", f"no answer in {timeout:g} s", hint))
        except OSError as error:
            results.append(topic.error("unreadable", str(error), "check the mounts"))
    return redact(results, launch)


def _machine_tasks(launch: Launch, deadline: Deadline) -> list[Task]:
    backend = detect_backend(launch)
    driver, devices = Topic("driver"), Topic("devices")
    if backend is Backend.CUDA:
        tasks = [
            Task(driver, partial(check_cuda_driver, launch, deadline)),
            Task(devices, partial(check_cuda_devices, launch)),
        ]
    elif backend is Backend.CANN:
        tasks = [
            Task(driver, partial(check_cann_driver, launch, deadline)),
            Task(devices, partial(check_cann_devices, launch)),
        ]
    else:
        tasks = [Task(driver, lambda: [driver.skipped("the environment names no CUDA or CANN")])]

    def caches() -> list[Result]:
        return check_caches(launch, backend is Backend.CUDA, must_download(launch))

    return [
        *tasks,
        Task(Topic("shm"), partial(check_shared_memory, launch)),
        Task(Topic("cache"), caches),
        Task(Topic("model", launch.model), partial(check_model, launch)),
    ]
