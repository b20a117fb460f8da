FROM python:3.11-slim AS build
RUN python -m venv /opt/venv
WORKDIR /source
COPY pyproject.toml hatch_build.py constraints.txt README.md LICENSE ./
COPY src src
RUN /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"
# The embedder goes into the image, so that a container needs no download to start.
ARG MEMORY_EMBEDDING_MODEL=""
RUN HF_HOME=/opt/models /opt/venv/bin/python -c \
    "import os, sys; from agent_memory.embedding import Embedder; model = Embedder(os.environ['MEMORY_EMBEDDING_MODEL']); sys.exit(0 if model.wait(900) else model.problem)" \
    && chmod -R a+rX /opt/models

FROM python:3.11-slim
RUN useradd --uid 10001 --home-dir /data --create-home memory
COPY --from=build /opt/venv /opt/venv
COPY --from=build /opt/models /opt/models
ARG MEMORY_EMBEDDING_MODEL=""
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HF_HOME=/opt/models \
    MEMORY_EMBEDDING_MODEL=$MEMORY_EMBEDDING_MODEL \
    MEMORY_DB=/data/memory.db \
    MEMORY_CONFIG=/data/memory-config.json \
    MEMORY_MCP_PORT=8765
USER 10001
WORKDIR /data
EXPOSE 8765
HEALTHCHECK --interval=10s --timeout=8s --start-period=60s CMD ["python", "-c", "import http.client, os, sys; server = http.client.HTTPConnection('127.0.0.1', int(os.environ['MEMORY_MCP_PORT']), timeout=7); server.request('GET', '/health'); sys.exit(server.getresponse().status != 200)"]
ENTRYPOINT ["agent-memory"]
# Refused until the store has a token.
CMD ["serve", "--host", "0.0.0.0"]
