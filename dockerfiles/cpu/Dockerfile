# Debian 13 and a third party's CPU build of vLLM, for tests and trials.
# hadolint global ignore=DL3006,DL3022

FROM debian AS system
ARG DEBIAN_MIRROR
# Unless it is given --enforce-eager, vLLM compiles the model with g++.
RUN --mount=source=dockerfiles/tools/bin/apt-install,target=/run/apt-install \
    --mount=type=secret,id=ca \
    /run/apt-install ca-certificates g++ libnuma1 python3-dev python3-venv \
    && python3 -m venv --without-pip /opt/venv
ENV PATH=/opt/venv/bin:$PATH

FROM system AS plan
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=source=dockerfiles/cpu,target=/run/cpu \
    /run/tools/bin/run-module bakeproof.install.layers \
        /run/cpu/cpu.lock /run/cpu/base.txt /run/cpu/layers.toml /plan

FROM system
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/torch,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/vllm,target=/run/pins \
    --mount=source=dockerfiles/cpu/rename_distribution.py,target=/run/rename_distribution.py \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins \
    && python3 -IB /run/rename_distribution.py
EXPOSE 8000
ENTRYPOINT ["vllm", "serve"]
CMD []
