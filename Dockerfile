FROM python:3.11-slim-trixie

# pg_dump and pg_restore, for backups. They must be as new as the server: this release of Debian has 17.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --no-create-home wardcast \
    && install -d -o wardcast -g wardcast -m 700 /data

# numba keeps compiled code by processor model, and the image will not run on the one that built it.
ENV NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=/tmp/solvers OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

ARG EXTRAS=""
COPY pyproject.toml README.md LICENSE /src/
COPY service /src/service
COPY migrations /src/migrations
RUN pip install --no-cache-dir "/src${EXTRAS:+[$EXTRAS]}" && NUMBA_CACHE_DIR=/opt/solvers wardcast warm

USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]

# numba will not read a cache that it cannot write to, and the root file system may be read-only.
ENTRYPOINT ["sh", "-c", "cp -r /opt/solvers /tmp/ && exec wardcast \"$@\"", "wardcast"]
CMD ["serve", "--host", "0.0.0.0"]
