# docker build --target cpu --tag muster:cpu .    See docs/installing.md.
ARG BASE=debian:12-slim
# CUDA 13 needs driver 580, which not every cloud has.
ARG CUDA_BUILD_BASE=nvidia/cuda:12.8.1-devel-ubuntu24.04
ARG CUDA_BASE=nvidia/cuda:12.8.1-runtime-ubuntu24.04

# The result of `./dev package`, to be copied into other images.
FROM scratch AS package
ADD dist/muster-[0-9]*.tar.gz /opt/

FROM ${CUDA_BUILD_BASE} AS build-cuda
COPY . /source
RUN /source/dev install /opt/muster && test -f /opt/muster/lib/muster/backends/cuda.so

FROM ${CUDA_BASE} AS cuda
# Without the verbs libraries, NCCL would use TCP on an InfiniBand node, and not say so.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libcurl4t64 libpmix2t64 \
        libibverbs1 ibverbs-providers \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-cuda /opt/muster /opt/muster
ENV PATH=/opt/muster/bin:$PATH
USER 65532:65532
ENTRYPOINT ["muster"]
CMD ["--help"]

FROM ${BASE} AS build-cpu
COPY . /source
RUN /source/dev install /opt/muster

FROM ${BASE} AS cpu
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libcurl4 libdnnl2 libopenmpi3 libpmix2 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-cpu /opt/muster /opt/muster
ENV PATH=/opt/muster/bin:/usr/local/bin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["muster"]
CMD ["--help"]
