"""A real kube-apiserver judges the Kustomize bases. It has no node, so no pod runs."""

import json
import re
import subprocess
import time

import pytest

from bakeproof.host.docker.scratch_container import scratch_container
from bakeproof.host.tools import programs
from support.kubernetes import BASES, FOLDER, kubectl, pod_templates, render, render_overlay

START = """
echo tests,admin,admin,system:masters > /tmp/tokens
"$ETCD" --data-dir=/tmp/etcd --log-level=error --logger=zap &
exec "$APISERVER" --etcd-servers=http://127.0.0.1:2379 --cert-dir=/tmp/certificates \\
    --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \\
    --service-cluster-ip-range=10.0.0.0/24 --token-auth-file=/tmp/tokens \\
    --service-account-issuer=tests --service-account-key-file=/accounts.key \\
    --service-account-signing-key-file=/accounts.key
"""
LOGIN = ("--server=https://127.0.0.1:6443", "--insecure-skip-tls-verify", "--token=tests")


@pytest.fixture(scope="module")
def apply(docker, debian_image, tmp_path_factory):
    """Applies documents as a server-side dry run, in a namespace that is `restricted`."""
    key = tmp_path_factory.mktemp("cluster") / "accounts.key"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    tools = {
        "ETCD": programs.ensure("etcd"),
        "APISERVER": programs.ensure("kubernetes-server", "kube-apiserver"),
        "KUBECTL": kubectl(),
    }
    flags = ["--tmpfs=/tmp", f"--volume={key}:/accounts.key:ro"]
    for name, path in tools.items():
        flags += [f"--env={name}={path}", f"--volume={path.parents[1]}:{path.parents[1]}:ro"]

    # A scratch container has no network but a loopback of its own.
    with scratch_container(docker, debian_image, ["sh", "-c", START], flags) as cluster:
        docker.run("start", cluster)

        def ask(*args, **options):
            command = (str(tools["KUBECTL"]), *LOGIN, "--namespace=serving", *args)
            return docker.run("exec", "--interactive", cluster, *command, **options)

        deadline = time.monotonic() + 300
        while ask("get", "--raw=/readyz", check=False).returncode:
            running = docker.run("inspect", "--format={{.State.Running}}", cluster).stdout
            assert "true" in running and time.monotonic() < deadline, docker.run("logs", cluster)
            time.sleep(1)
        ask("create", "namespace", "serving")
        ask("label", "namespace", "serving", "pod-security.kubernetes.io/enforce=restricted")
        ask("create", "serviceaccount", "default")

        def dry_run(documents):
            # Pod Security is enforced on pods, and no controller is here to make them.
            pods = [
                {"apiVersion": "v1", "kind": "Pod", **template, "metadata": {"name": name}}
                for name, template in pod_templates(documents).items()
            ]
            text = "\n".join(map(json.dumps, [*documents, *pods]))
            options = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
            return ask("create", *options, "--filename=-", input=text, check=False)

        yield dry_run


@pytest.mark.parametrize("base", BASES)
def test_it_is_admitted_as_restricted(apply, base):
    documents = render(FOLDER / base)
    result = apply(documents)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(result.stdout.splitlines()) == len(documents) + len(pod_templates(documents))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"securityContext": {}}, 'violates PodSecurity "restricted'),
        ({"startupProb": {}}, "unknown field"),
        ({"volumeMounts": [{"name": "absent", "mountPath": "/x"}]}, 'Not found: "absent"'),
    ],
)
def test_a_bad_manifest_is_refused(apply, change, reason):
    documents = render(FOLDER / "cuda/server")
    pod_templates(documents)["llm-server"]["spec"]["containers"][0].update(change)
    result = apply(documents)
    assert result.returncode == 1
    assert reason in result.stderr


def test_only_its_host_paths_keep_the_nodes_driver_out(apply, tmp_path):
    documents = render_overlay(tmp_path, resources=["cann/server"], components=["cann/host-driver"])
    refusal = apply(documents).stderr
    assert re.search(
        r'"restricted:latest": restricted volume types \([^()]*"hostPath"\)$', refusal, re.MULTILINE
    ), refusal
