"""Five working environments that aren't ours give no error under `check` with no contract."""

import pytest

from support.cli import REPOSITORY
from support.gate import check
from support.images import build_image, run_in

RUN = """
ARG DEBIAN_MIRROR PACKAGE_INDEX CONDA_CHANNEL
RUN --mount=from=bin,target=/run/bin --mount=target=/run/install --mount=type=secret,id=ca"""
PIP = "/run/bin/with-network pip install --quiet --no-cache-dir --no-compile"
VENV = "RUN python3 -m venv /opt/venv\nENV PATH=/opt/venv/bin:$PATH"


def conda(*specs):
    """An environment in /opt/conda, on the plain Debian image."""
    lock = "".join(f"require {spec}\\n" for spec in specs)
    return f"""
        {VENV}
        {RUN} {PIP} py-rattler && printf '{lock}' > /tmp/env.lock \\
            && /run/bin/with-network python -P /run/install/conda.py install \\
                /tmp/env.lock /opt/conda
        FROM {{debian}}
        COPY --from=0 /opt/conda /opt/conda
        ENV PATH=/opt/conda/bin:$PATH
    """


# name: (the Dockerfile after its first line, a program that shows that the environment works)
ENVIRONMENTS = {
    "conda-science": (
        conda("python=3.12", "scipy", "pandas", "scikit-learn", "matplotlib-base", "h5py", "pip"),
        """
import h5py, matplotlib.pyplot as plt, pandas, sklearn.linear_model
frame = pandas.DataFrame({"x": [1, 2, 3], "y": [2, 4, 6]})
assert round(sklearn.linear_model.LinearRegression().fit(frame[["x"]], frame.y).coef_[0]) == 2
plt.plot(frame.x); plt.savefig("/tmp/plot.png")
""",
    ),
    "dist-packages": (
        f"""{RUN} /run/bin/apt-install python3-numpy python3-yaml python3-requests python3-flask \\
            python3-lxml python3-cryptography python3-pil python3-apt \\
            && {PIP} --break-system-packages flask-cors""",
        """
import apt_pkg, cryptography.x509, flask, flask_cors, lxml.etree, numpy, PIL.Image, requests, yaml
app = flask.Flask("a"); flask_cors.CORS(app)
assert app.test_client().get("/").status_code == 404 and numpy.linalg.det(numpy.eye(2)) == 1
""",
    ),
    "editable": (
        f"""
        {VENV}
        {RUN} mkdir /src && cd /src \\
            && /run/bin/with-network pip download --quiet --no-deps --no-binary=requests,httpx \\
                requests httpx \\
            && for sdist in *.tar.gz; do tar -xf $sdist && {PIP} -e ${{{{sdist%.tar.gz}}}}; done \\
            && {PIP} requests-toolbelt respx
        """,
        """
import httpx, requests, requests_toolbelt, respx
assert httpx.__file__.startswith("/src/") and requests.__file__.startswith("/src/")
with respx.mock:
    respx.get("http://localhost/").respond(204)
    assert httpx.get("http://localhost/").status_code == 204
""",
    ),
    "transformers": (
        conda("python=3.12", "pytorch * cpu_generic*", "transformers", "pip"),
        """
import torch, transformers
config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=16)
assert transformers.GPT2LMHeadModel(config)(torch.tensor([[1, 2]])).logits.shape == (1, 2, 16)
""",
    ),
    "ray": (
        f'{VENV}\n{RUN} {PIP} \'ray[serve]\'\nCMD ["serve", "--help"]',
        """
import ray, ray.serve
ray.init(num_cpus=1, include_dashboard=False, object_store_memory=80_000_000)
assert ray.get(ray.remote(lambda: 7).remote()) == 7
""",
    ),
}


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_a_working_environment_gives_no_error(docker, debian_image, python_image, name):
    steps, proof = ENVIRONMENTS[name]
    dockerfile = f"FROM {python_image}\n{steps.format(debian=debian_image)}"
    scripts = f"--build-context=bin={REPOSITORY}/dockerfiles/tools/bin"
    context = REPOSITORY / "src/bakeproof/install"
    image = build_image(docker, f"bakeproof-test/foreign:{name}", dockerfile, context, scripts)
    try:
        run_in(docker, image, "python3", "-c", proof, options=["-e", "RAY_USAGE_STATS_ENABLED=0"])
        report = check(image)
    finally:
        docker.run("rmi", image)
    assert report["contract"] == "inferred"
    assert report["errors"] == []
