# PyTorch's wheels bring their own CUDA libraries, so one image serves CPUs and GPUs.
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/tercel \
    && /opt/tercel/bin/pip install --no-cache-dir '/source[clearml,heic,postgres,s3,video]'

FROM python:3.11-slim-bookworm
# torch.compile builds its kernels' launchers with a C compiler, and CPU kernels with a C++ one.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc g++ \
    && rm -r /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home --home-dir /var/lib/tercel tercel
COPY --from=build /opt/tercel /opt/tercel
ENV PATH=/opt/tercel/bin:$PATH TERCEL_HOME=/var/lib/tercel TERCEL_DATA_ROOTS=/data
USER 10001
WORKDIR /var/lib/tercel
EXPOSE 8000
CMD ["tercel", "up", "--host", "0.0.0.0"]
