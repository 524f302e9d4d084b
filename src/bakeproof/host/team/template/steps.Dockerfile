# bakeproof supplies `base` and `packages`, and checks the image that the last line leaves.

# Before requirements.txt is installed, as root: for what is large and seldom changes.
FROM base AS system
# RUN apt-get update && apt-get install -y --no-install-recommends jq && rm -rf /var/lib/apt/lists/*

# That stage, with requirements.txt installed and patches/ applied.
FROM packages
# ENV VLLM_LOGGING_LEVEL=WARNING
# COPY chat_template.jinja /etc/vllm/
# USER 1000:0
