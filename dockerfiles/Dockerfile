# The overlay: what every image gets on top of its base. docker-bake.hcl supplies the contexts
# `base`, `tools`, `standins`, `bakeproof`, `contract`, `requirements` and `patches`.
# hadolint global ignore=DL3002,DL3006,DL3022,DL3066

ARG START=schedulable
ARG INSTALL_ON=${START}
ARG CHECKED=finished
ARG GATE_CONTRACT=contract

# Empty where a bake file supplies no context of that name.
FROM scratch AS standins
FROM scratch AS team-patches
FROM scratch AS warm
FROM scratch AS wheels

FROM tools AS kit
COPY --from=bakeproof . /tools/lib/bakeproof

# Exactly what `install.overlay` imports, so that other changes to bakeproof leave its layers cached.
# tests/unit/test_layer_inputs.py checks the list.
FROM tools AS install-kit
COPY --from=bakeproof core/architectures.py core/atomic.py core/errors.py core/escape.py \
    core/image_paths.py core/image_text.py core/rootfs.py /tools/lib/bakeproof/core/
COPY --from=bakeproof elf/dynamic.py elf/file.py elf/header.py elf/symbols.py /tools/lib/bakeproof/elf/
COPY --from=bakeproof pyenv/distribution.py pyenv/environment.py pyenv/import_path.py \
    pyenv/interpreter.py pyenv/module_finder.py pyenv/record.py pyenv/requirements.py \
    pyenv/syntax.py /tools/lib/bakeproof/pyenv/
COPY --from=bakeproof relink/apply.py relink/matching.py relink/patchelf.py relink/plan.py \
    relink/replacement.py relink/run_path.py /tools/lib/bakeproof/relink/
COPY --from=bakeproof install/additions.py install/overlay.py install/pins.py install/slim.py \
    install/solver.py install/wheels.py /tools/lib/bakeproof/install/

FROM install-kit AS packages-kit
COPY --from=bakeproof install/fork.py install/staged.py /tools/lib/bakeproof/install/

FROM base AS as-given
USER root

# A side stage stands before its sibling that goes into the image. In the other order BuildKit can
# write over the sibling's history, and `docker history` then names the wrong step for each layer.
FROM as-given AS plan
ARG CONTRACT REQUIREMENTS LOCK
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=from=contract,target=/run/contract --mount=from=requirements,target=/run/requirements \
    /run/tools/bin/run-module bakeproof.install.overlay_plan /plan \
        "/run/contract/$CONTRACT" "/run/requirements/$REQUIREMENTS" ${LOCK:+"/run/requirements/$LOCK"}

# For `custom`: its contract, with what it adds as required.
FROM as-given AS additions
ARG CONTRACT REQUIREMENTS
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=from=contract,target=/run/contract --mount=from=requirements,target=/run/requirements \
    --mount=from=wheels,target=/run/wheels \
    /run/tools/bin/run-module bakeproof.install.added "/added/$CONTRACT" \
        "/run/contract/$CONTRACT" "/run/requirements/$REQUIREMENTS" /run/wheels

FROM scratch AS contract-with-additions
COPY --from=additions /added /

FROM ${GATE_CONTRACT} AS gate-contract

# What Ray under GPUStack expects, and a home and a name for a UID that has no passwd entry.
# vLLM, LMCache, Ray and Hugging Face's client each report usage unless they are told not to.
FROM as-given AS schedulable
ARG RAY_DEVICES=CUDA
ENV RAY_EXPERIMENTAL_NOSET_${RAY_DEVICES}_VISIBLE_DEVICES=1 HOME=/root LOGNAME=vllm \
    VLLM_NO_USAGE_STATS=1 LMCACHE_TRACK_USAGE=false RAY_USAGE_STATS_ENABLED=0 \
    HF_HUB_DISABLE_TELEMETRY=1
# A mount below .cache would otherwise make that folder, for root alone.
RUN mkdir -p /root/.cache /root/.config && find /root -type d -exec chmod g=u {} + \
    && chmod 1777 /root && find /root/.cache /root/.config -type d -exec chmod 1777 {} +

# A passwd entry and a working folder for UID 1000, and jemalloc outside interactive shells.
FROM schedulable AS ascend
WORKDIR /workspace
RUN --network=none --mount=from=bakeproof,source=install/ascend_base.py,target=/run/ascend_base.py \
    python3 -I /run/ascend_base.py /workspace /usr/local/lib/bakeproof/allocator.so
ENV LD_PRELOAD=/usr/local/lib/bakeproof/allocator.so${LD_PRELOAD:+:$LD_PRELOAD}
# The base ends both in an empty element, which loads code from the working folder.
ENV LD_LIBRARY_PATH=${LD_LIBRARY_PATH%:} PYTHONPATH=${PYTHONPATH%:}

# What was wrong before the overlay, for a contract with `inherited = "warn"`.
FROM ${START} AS baseline
ARG CONTRACT
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=from=contract,target=/run/contract \
    /run/tools/bin/run-module bakeproof check --here --contract "/run/contract/$CONTRACT" \
        --static --write-baseline /baseline.json

# For `custom`: wheels that the host has fetched and verified.
FROM ${START} AS with-wheels
RUN --network=none --mount=from=packages-kit,source=/tools,target=/run/tools \
    --mount=from=wheels,target=/run/wheels \
    /run/tools/bin/with-network run-module bakeproof.install.staged /run/wheels

FROM ${INSTALL_ON} AS installed
RUN --mount=from=install-kit,source=/tools,target=/run/tools \
    --mount=from=plan,source=/plan/connectors,target=/run/plan \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.overlay /run/plan
RUN --mount=from=install-kit,source=/tools,target=/run/tools \
    --mount=from=plan,source=/plan/router,target=/run/plan \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network run-module bakeproof.install.overlay /run/plan
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    /run/tools/bin/run-module bakeproof.install.self_copy

FROM installed AS patched
ARG CONTRACT UNCOVERED=error
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=from=contract,target=/run/contract --mount=from=patches,target=/run/patches \
    --mount=source=dockerfiles,target=/run/backends \
    /run/tools/bin/run-module bakeproof patch apply --patches /run/patches \
        --contract "/run/contract/$CONTRACT" --other-contracts /run/backends \
        --uncovered "$UNCOVERED" --ledger /usr/share/bakeproof/patches.json

# Only in a team's build. There, stages of the team's Dockerfile stand in for `team-system` and
# `finished`, as contexts of those names.
FROM patched AS team-system

FROM team-system AS team-packages
USER root
RUN --network=none --mount=from=packages-kit,source=/tools,target=/run/tools \
    --mount=from=wheels,target=/run/wheels \
    /run/tools/bin/with-network run-module bakeproof.install.staged /run/wheels
ARG CONTRACT UNCOVERED=error BASE_USER=root
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=from=contract,target=/run/contract --mount=from=patches,target=/run/patches \
    --mount=from=team-patches,target=/run/team-patches --mount=from=team-settings,target=/run/team \
    /run/tools/bin/with-network run-module bakeproof relink --contract "/run/contract/$CONTRACT" \
    && /run/tools/bin/run-module bakeproof patch apply --patches /run/patches \
        --team-patches /run/team-patches --disabled /run/team/disabled.json \
        --contract "/run/contract/$CONTRACT" \
        --uncovered "$UNCOVERED" --ledger /usr/share/bakeproof/patches.json
USER ${BASE_USER}

FROM patched AS finished
ARG BASE_USER=root
USER ${BASE_USER}

# Only for cuda: what its base did ahead is brought up to date, and WARM's models are added.
FROM finished AS warming
USER root
ARG DEVICES WARM
# vLLM's workers need more than a step's 64 MiB of /dev/shm, here and in the gate.
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=type=tmpfs,target=/dev/shm \
    --mount=from=standins,target=/run/standins --mount=from=warm,target=/run/warm \
    --mount=type=cache,id=bakeproof-warm,sharing=locked,target=/run/warm-cache \
    /run/tools/bin/run-module bakeproof.install.warm.finish /run/standins /out \
        ${WARM:+"$DEVICES" "/run/warm/$WARM" /run/warm-cache}

FROM finished AS refreshed
COPY --from=warming /out /opt/prebuilt

FROM ${CHECKED} AS facts
USER root
ARG CONTRACT EXPECTED_VLLM DEVICES WARM
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=type=tmpfs,target=/dev/shm \
    --mount=from=gate-contract,target=/run/contract --mount=from=patches,target=/run/patches \
    --mount=from=standins,target=/run/standins --mount=from=team-patches,target=/run/team-patches \
    --mount=type=cache,id=bakeproof-gate,target=/run/gate-cache --mount=from=warm,target=/run/warm \
    /run/tools/bin/run-module bakeproof check --here --contract "/run/contract/$CONTRACT" \
        --patches /run/patches --team-patches /run/team-patches \
        --standins /run/standins --cache /run/gate-cache \
        ${WARM:+--deployments "/run/warm/$WARM" --devices "$DEVICES"} \
        --require "vllm${EXPECTED_VLLM:+==$EXPECTED_VLLM}" --write-facts /facts

# The base is run, as in a dry run, only for a fault that it may have too.
FROM baseline AS base-facts
ARG CONTRACT
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=type=tmpfs,target=/dev/shm \
    --mount=from=contract,target=/run/contract --mount=from=standins,target=/run/standins \
    --mount=from=facts,source=/facts/rules.json,target=/run/rules.json \
    /run/tools/bin/run-module bakeproof check --here --contract "/run/contract/$CONTRACT" \
        --standins /run/standins --rules /run/rules.json \
        --baseline /baseline.json --write-baseline /baseline.json

# The report alone, whatever its verdict. `bakeproof upgrade` reads it when the gate fails.
FROM facts AS judged
ARG CONTRACT EXPECTED_VLLM
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=from=gate-contract,target=/run/contract \
    --mount=from=base-facts,source=/baseline.json,target=/run/baseline.json \
    /run/tools/bin/run-module bakeproof check --here --contract "/run/contract/$CONTRACT" \
        --facts /facts --baseline /run/baseline.json \
        --require "vllm${EXPECTED_VLLM:+==$EXPECTED_VLLM}" --format json >/report.json \
    || test -s /report.json

FROM scratch AS report
COPY --from=judged /report.json /

FROM facts AS gate
ARG CONTRACT EXPECTED_VLLM
RUN --network=none --mount=from=kit,source=/tools,target=/run/tools \
    --mount=from=gate-contract,target=/run/contract \
    --mount=from=base-facts,source=/baseline.json,target=/run/baseline.json \
    /run/tools/bin/run-module bakeproof check --here --contract "/run/contract/$CONTRACT" \
        --facts /facts --baseline /run/baseline.json \
        --require "vllm${EXPECTED_VLLM:+==$EXPECTED_VLLM}" --keep /report

# The report comes from the gate, so no image can be built without passing it.
FROM ${CHECKED}
COPY --from=gate /report /usr/share/bakeproof
