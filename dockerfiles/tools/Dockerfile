# The programs that build steps mount, so that no base needs them and no image keeps them.

# hadolint ignore=DL3006
FROM debian AS fetch
ARG DEBIAN_MIRROR
RUN --mount=source=dockerfiles/tools/bin/apt-install,target=/run/apt-install \
    --mount=type=secret,id=ca \
    /run/apt-install ca-certificates python3-pip
# tomli's compiled modules fit one Python; without them it runs on all.
RUN --mount=source=dockerfiles/tools,target=/run/tools \
    --mount=type=secret,id=ca --mount=type=secret,id=index \
    /run/tools/bin/with-network pip install --quiet --no-cache-dir --no-compile \
        --root-user-action=ignore --require-hashes --target /fetched -r /run/tools/tools.lock \
    && find /fetched -name '*.so' -delete

FROM scratch AS scripts
COPY dockerfiles/tools/bin /tools/bin

FROM scripts AS tools
COPY --from=fetch /fetched/bin/uv /fetched/bin/patchelf /tools/bin/
COPY --from=fetch /fetched/packaging /tools/lib/packaging
COPY --from=fetch /fetched/tomli /tools/lib/tomli
