# The equal of vLLM's official recipe, with our packages: one install step, bytecode and FlashInfer's
# modules. It has no patches and no checks.
# hadolint global ignore=DL3006,DL3022

FROM debian AS packages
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
    /run/tools/bin/with-network uv pip install --compile-bytecode --no-deps \
        --requirements /run/cuda/cuda.lock
ENV CUDA_HOME=/usr/local/cuda PATH=$PATH:/usr/local/cuda/bin VLLM_NO_USAGE_STATS=1
RUN --mount=source=dockerfiles/cuda/make_cuda_home.py,target=/run/make_cuda_home.py \
    python3 -IB /run/make_cuda_home.py "$CUDA_HOME" \
    && ln -s "$CUDA_HOME"/lib64/libnvrtc-builtins.so.* /usr/local/lib/ && ldconfig

# It gets the H100's modules from the image that it is compared with.
FROM packages
RUN --mount=from=ours,source=/opt/prebuilt/flashinfer,target=/run/modules \
    cp -r /run/modules/*/90a "$(echo /opt/venv/lib/*/site-packages/flashinfer/data)/aot"
