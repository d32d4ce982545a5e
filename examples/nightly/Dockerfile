# Glowplug at any git ref, beside a chosen ONNX Runtime. See docs/suite.md.
#   docker build -f examples/nightly/Dockerfile --build-arg REF=main -t glowplug-suite .git
# This base has CUDA 13, cuDNN, TensorRT and trtexec. ONNX Runtime must be a build for the same CUDA and TensorRT.
ARG BASE=nvcr.io/nvidia/tensorrt:25.10-py3
FROM ${BASE}

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ git python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/suite/bin:$PATH
ARG ORT=onnxruntime-gpu==1.30.0
# hadolint ignore=DL3013
RUN python3 -m venv /opt/suite && pip install --no-cache-dir "$ORT"

# The build's context is the repository's .git folder.
ARG REF=HEAD
RUN --mount=type=bind,target=/repository \
    git -c safe.directory='*' --git-dir=/repository archive --prefix=source/ --output=/tmp/source.tar "$REF" \
    && tar --extract --file=/tmp/source.tar --directory=/tmp \
    && pip install --no-cache-dir '/tmp/source[gpu,report]' \
    && rm -rf /tmp/source /tmp/source.tar

ENTRYPOINT ["glowplug"]
