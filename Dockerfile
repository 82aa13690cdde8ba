FROM python:3.11-slim

ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
WORKDIR /src

# torch comes first and alone, because the default build for Linux brings gigabytes of CUDA.
COPY constraints.txt .
RUN pip install --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch

COPY pyproject.toml README.md ./
COPY app app
COPY migrations migrations
RUN pip install --constraint constraints.txt ".[dask]" \
    && useradd --create-home --uid 10001 system2

USER system2
WORKDIR /home/system2
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["system2", "serve", "--host", "0.0.0.0"]
