# Debian 13 and the locked CUDA stack, in layers ordered by how seldom they change.
# hadolint global ignore=DL3006,DL3022

ARG KERNELS=jit

FROM debian AS system
ARG DEBIAN_MIRROR
# g++ and Python's headers serve the kernels that are compiled at run time, and FFmpeg torchcodec.
# A plugin of one of FFmpeg's libraries links to the last two.
RUN --mount=source=dockerfiles/tools/bin/apt-install,target=/run/apt-install \
    --mount=type=secret,id=ca \
    /run/apt-install ca-certificates g++ python3-dev python3-venv \
        ibverbs-providers libibverbs1 librdmacm1t64 libnuma1 libcurl4t64 curl numactl \
        ffmpeg libglu1-mesa libglut3.12 \
    && python3 -m venv --without-pip /opt/venv
ENV PATH=/opt/venv/bin:$PATH

FROM system AS plan
ARG LOCK
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=source=dockerfiles/cuda,target=/run/cuda \
    /run/tools/bin/run-module bakeproof.install.layers \
        "/run/cuda/$LOCK" /run/cuda/base.txt /run/cuda/layers.toml /plan

FROM system AS toolkit
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/toolkit,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins

FROM toolkit AS wheels
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/cudnn,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins
# Triton's profiler takes the toolkit's CUPTI in place of its own two, by the ENV below.
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/torch,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins 'triton/backends/nvidia/lib/cupti*/*' \
        'networkx/*tests/*' 'sympy/*/tests/*'
# Only a compile for an AMD GPU takes these. TileLang warns if the last folder is gone altogether.
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/compilers,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins 'tokenspeed_triton/backends/amd/lib/*.so' \
        'tilelang/3rdparty/composable_kernel/library/*' 'tilelang/3rdparty/composable_kernel/include/*/*/*'
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/libraries,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins 'scipy/*/tests/*'
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/flashinfer,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/vllm,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.wheels /run/pins

ARG DRIVER_CUDA
# The NVIDIA container runtime reads NVIDIA_*. GKE mounts the driver in /usr/local/nvidia.
ENV CUDA_HOME=/usr/local/cuda \
    PATH=$PATH:/usr/local/cuda/bin:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    TRITON_CUPTI_LIB_PATH=/usr/local/cuda/lib64 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video \
    NVIDIA_REQUIRE_CUDA="cuda>=${DRIVER_CUDA}"
# NVRTC opens its builtins by name, and has no run path.
RUN --network=none --mount=source=dockerfiles/cuda/make_cuda_home.py,target=/run/make_cuda_home.py \
    python3 -IB /run/make_cuda_home.py "$CUDA_HOME" \
    && ln -s "$CUDA_HOME"/lib64/libnvrtc-builtins.so.* /usr/local/lib/ && ldconfig

# Whatever is done ahead of a start lies in /opt/prebuilt. These are how a server finds it.
COPY --from=warm-kit --chmod=644 /tools/lib/bakeproof/prebuilt/flashinfer_jit_cache.py \
    /tools/lib/bakeproof/prebuilt/bakeproof_copied_caches.py \
    /tools/lib/bakeproof/prebuilt/bakeproof_cute_dsl_cache.py \
    /tools/lib/bakeproof/prebuilt/bakeproof_deep_gemm_cache.py \
    /tools/lib/bakeproof/prebuilt/bakeproof_triton_cache.py /opt/prebuilt/python/
RUN --network=none --mount=source=dockerfiles/cuda/prebuilt.pth,target=/run/prebuilt.pth \
    chmod 755 /opt/prebuilt /opt/prebuilt/python \
    && site=$(python3 -IBc 'import sysconfig; print(sysconfig.get_path("purelib"))') \
    && install -m 644 /run/prebuilt.pth "$site" \
    && mkdir -p /opt/venv/share/vllm && ln -s /opt/prebuilt/modelinfos /opt/venv/share/vllm/

FROM wheels AS inspect-models
RUN --network=none --mount=from=warm-kit,source=/tools,target=/run/tools \
    --mount=from=standins,target=/run/standins \
    /run/tools/bin/run-module bakeproof.install.warm.model_infos /run/standins /out

FROM wheels AS inspected
COPY --from=inspect-models /out /opt/prebuilt

# One device's kernels. The locked mounts hold nothing: they make the devices take turns, since a
# dry run and a compile each take gigabytes.
FROM inspected AS list-kernels
ARG DEVICE
# As the overlay sets it.
ENV VLLM_NO_USAGE_STATS=1
RUN --network=none --mount=from=warm-kit,source=/tools,target=/run/tools \
    --mount=from=standins,target=/run/standins \
    --mount=type=cache,id=bakeproof-list-kernels,sharing=locked,target=/run/turn \
    /run/tools/bin/run-module bakeproof.install.warm.list_kernels "$DEVICE" /run/standins /recipes /out

# It starts from the toolkit, so that a change to any other package compiles nothing.
FROM toolkit AS compile-kernels
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/flashinfer,target=/run/pins \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network uv pip install --quiet --no-config --no-deps --require-hashes -r /run/pins
RUN --network=none --mount=source=dockerfiles/cuda/make_cuda_home.py,target=/run/make_cuda_home.py \
    python3 -IB /run/make_cuda_home.py /usr/local/cuda
RUN --network=none --mount=from=list-kernels,source=/recipes,target=/recipes,rw \
    --mount=from=warm-kit,source=/tools/lib/bakeproof/install/warm/compile_kernels.py,target=/run/compile_kernels.py \
    --mount=type=cache,id=bakeproof-compile-kernels,sharing=locked,target=/run/turn \
    python3 -IB /run/compile_kernels.py /recipes /out

# Bake builds `with-device` once for each device, and hands the result on as the context `jit`.
FROM inspected AS jit

FROM jit AS with-device
COPY --from=compile-kernels /out /opt/prebuilt
COPY --from=list-kernels /out /opt/prebuilt

FROM inspected AS prebuilt
RUN --mount=from=installer,source=/tools,target=/run/tools \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    VLLM_TARGET_DEVICE=cpu /run/tools/bin/with-network vllm download-kernels

FROM system AS templates
RUN --mount=from=installer,source=/tools,target=/run/tools --mount=from=plan,source=/plan/vllm,target=/run/pins \
    --mount=source=dockerfiles/cuda/fetch_templates.py,target=/run/fetch_templates.py \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network python3 -IB /run/fetch_templates.py /run/pins /out

FROM ${KERNELS}
# They lie where vLLM's own image has them. vLLM looks for a relative path among its own templates
# too, so with the link `--chat-template examples/NAME` works in any working folder.
COPY --from=templates /out /vllm-workspace
RUN --network=none ln -s /vllm-workspace/examples \
    /opt/venv/lib/python3*/site-packages/vllm/transformers_utils/chat_templates/
EXPOSE 8000
ENTRYPOINT ["vllm", "serve"]
CMD []
