# From the repository's root: docker build -f deploy/docker/Dockerfile -t dspur:0.2.0 .
FROM python:3.12.7-slim-bookworm
COPY pyproject.toml README.md /source/
COPY dspur /source/dspur
RUN pip install --no-cache-dir "/source[pgen,h5ad,vcf,bgen,s3]" && useradd --create-home --uid 1000 dspur
USER 1000
ENV NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib
WORKDIR /data
CMD ["dspur", "--help"]
