# The same stack as people build it today: one install step, no patches and no checks. The last
# step is the least that lets it start: FlashInfer must be able to compile its sampler.
# hadolint global ignore=DL3006,DL3022

FROM debian
ARG DEBIAN_MIRROR
RUN --mount=source=dockerfiles/tools/bin/apt-install,target=/run/apt-install \
    --mount=type=secret,id=ca \
    /run/apt-install ca-certificates g++ python3-dev python3-venv \
        ibverbs-providers libibverbs1 librdmacm1t64 libnuma1 libcurl4t64 curl numactl \
        ffmpeg libglu1-mesa libglut3.12 \
    && python3 -m venv --without-pip /opt/venv
ENV PATH=/opt/venv/bin:$PATH
RUN --mount=from=tools,source=/tools,target=/run/tools \
    --mount=source=dockerfiles/cuda,target=/run/cuda \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network uv pip install \
        --requirements /run/cuda/cuda.lock --overrides /run/cuda/overrides.txt \
        --excludes /run/cuda/excludes.txt
ENV CUDA_HOME=/usr/local/cuda
RUN --mount=source=dockerfiles/cuda/make_cuda_home.py,target=/run/make_cuda_home.py \
    python3 -IB /run/make_cuda_home.py "$CUDA_HOME"
