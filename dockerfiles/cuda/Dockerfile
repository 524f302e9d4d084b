# Debian 13 and the locked CUDA stack, in layers ordered by how seldom they change.
# hadolint global ignore=DL3006,DL3022

ARG KERNELS=jit

FROM debian AS system
ARG DEBIAN_MIRROR
# g++ and Python's headers serve the kernels that are compiled at run time.
RUN --mount=source=dockerfiles/tools/bin/apt-install,target=/run/apt-install \
    --mount=type=secret,id=ca \
    /run/apt-install ca-certificates g++ python3-dev python3-venv \
        ibverbs-providers libibverbs1 librdmacm1t64 libnuma1 libcurl4t64 \
    && python3 -m venv --without-pip /opt/venv
ENV PATH=/opt/venv/bin:$PATH

FROM system AS plan
ARG LOCK
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=source=dockerfiles/cuda,target=/run/cuda \
    /run/tools/bin/run-module bakeproof.install.layers \
        "/run/cuda/$LOCK" /run/cuda/base.txt /run/cuda/layers.toml /plan

FROM system AS jit
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/toolkit,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/cudnn,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/torch,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/compilers,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/libraries,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/vllm,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins

ARG CUDA_VERSION
# The NVIDIA container runtime reads NVIDIA_*. GKE mounts the driver in /usr/local/nvidia.
ENV CUDA_HOME=/usr/local/cuda \
    PATH=$PATH:/usr/local/cuda/bin:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video \
    NVIDIA_REQUIRE_CUDA="cuda>=${CUDA_VERSION}"
RUN --network=none --mount=source=dockerfiles/cuda/make_cuda_home.py,target=/run/make_cuda_home.py \
    python3 -IB /run/make_cuda_home.py "$CUDA_HOME"

FROM jit AS prebuilt
RUN --mount=from=installer,source=/tools,target=/run/tools \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    VLLM_TARGET_DEVICE=cpu /run/tools/bin/with-network vllm download-kernels

FROM ${KERNELS}
EXPOSE 8000
ENTRYPOINT ["vllm", "serve"]
CMD []
