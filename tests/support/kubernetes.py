"""The Kustomize bases as kubectl renders them, and their containers as flags of `docker run`."""

import os
import subprocess

import yaml

from bakeproof.host.tools import programs
from support.cli import REPOSITORY

FOLDER = REPOSITORY / "deploy/kubernetes"
BASES = ("cuda/server", "cuda/group", "cann/server", "cann/group")


def kubectl():
    return programs.ensure("kubernetes-client", "kubectl")


def render(folder):
    result = subprocess.run([kubectl(), "kustomize", folder], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return list(yaml.safe_load_all(result.stdout))


def render_overlay(folder, **fields):
    """Entries of `resources`, `components` and `transformers` are named as in FOLDER."""
    for key in {"resources", "components", "transformers"} & set(fields):
        fields[key] = [os.path.relpath(FOLDER / name, folder.resolve()) for name in fields[key]]
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(fields))
    return render(folder)


def pod_templates(documents):
    deployments = [one for one in documents if one["kind"] == "Deployment"]
    return {one["metadata"]["name"]: one["spec"]["template"] for one in deployments}


def environment(container):
    fields = {"status.podIP": "127.0.0.1"}
    return {
        one["name"]: one.get("value") or fields[one["valueFrom"]["fieldRef"]["fieldPath"]]
        for one in container["env"]
    }


def docker_flags(pod, container):
    """Its user, limits on privilege and empty folders. A claim is the caller's to fill."""
    security = pod["securityContext"] | container["securityContext"]
    flags = [f"--user={security['runAsUser']}:{security['runAsGroup']}"]
    flags += [f"--workdir={container['workingDir']}"]
    flags += [f"--group-add={group}" for group in security.get("supplementalGroups", ())]
    flags += [f"--cap-drop={name}" for name in security["capabilities"]["drop"]]
    if security["readOnlyRootFilesystem"]:
        flags.append("--read-only")
    if not security["allowPrivilegeEscalation"]:
        flags.append("--security-opt=no-new-privileges")
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        if (empty := volumes[mount["name"]].get("emptyDir")) is not None:
            size = empty.get("sizeLimit", "8Gi").removesuffix("i")
            flags.append(f"--tmpfs={mount['mountPath']}:exec,mode=777,size={size}")
    return flags
