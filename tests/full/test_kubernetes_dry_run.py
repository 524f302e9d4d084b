"""Each server of the Kustomize bases answers in a dry run, as its manifest would start it."""

import pytest

from bakeproof.check.dry_run.result import render_text
from bakeproof.host.check.dry_run import Request, dry_run_image
from support.kubernetes import FOLDER, docker_flags, environment, pod_templates, render

BACKENDS = {"cuda": ("cuda", "h100"), "cann": ("cann-rehearsal", "910b")}


def dry_run(docker, image, device, pod):
    (server,) = pod["containers"]
    # The dry run brings a model of its own.
    assert server["args"][:3] == ["vllm", "serve", "/model"]
    request = Request(device, flags=tuple(server["args"][3:]), build_kernels=False)
    return dry_run_image(docker, image, request, docker_flags(pod, server), environment(server))


def pod_of(base):
    (template,) = pod_templates(render(FOLDER / base)).values()
    return template["spec"]


@pytest.mark.parametrize(
    ("backend", "role"),
    [("cuda", "server"), ("cuda", "prefill"), ("cuda", "decode"), ("cann", "server")],
)
def test_it_answers(docker, built_image, backend, role):
    target, device = BACKENDS[backend]
    run = dry_run(docker, built_image(target), device, pod_of(f"{backend}/{role}"))
    assert run.exit_status == 0, render_text(run)
    assert run.outcome.contacted == ()


@pytest.mark.parametrize("role", ["prefill", "decode"])
def test_ascends_group_stops_where_mooncake_needs_real_cann(docker, built_image, role):
    run = dry_run(docker, built_image("cann-rehearsal"), "910b", pod_of(f"cann/{role}"))
    assert run.exit_status == 2, render_text(run)
    assert run.outcome.inconclusive.startswith("start: acl"), render_text(run)


def test_it_fails_with_no_cache_volume(docker, built_image):
    pod = pod_of("cuda/server")
    (server,) = pod["containers"]
    server["volumeMounts"] = [one for one in server["volumeMounts"] if one["name"] != "cache"]
    run = dry_run(docker, built_image("cuda"), "h100", pod)
    assert run.exit_status == 1, render_text(run)
    assert "Read-only file system" in render_text(run)
