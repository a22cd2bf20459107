# From the checkout's root:
#   ./dev package && docker build --target package --tag muster .
#   docker build --tag trainer examples/torch
ARG BASE=pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
FROM ${BASE}
COPY --from=muster /opt/muster /opt/muster
ENV PATH=/opt/muster/bin:$PATH
WORKDIR /app
COPY train.py .
ENTRYPOINT ["muster", "run", "--", "python", "train.py"]
