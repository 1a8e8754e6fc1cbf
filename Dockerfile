FROM python:3.12-slim

# pip needs git where the library is named by a git URL.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*

WORKDIR /srv/frugal
COPY . .
RUN pip install --no-cache-dir -r deploy/requirements.txt -e '.[server]'

# The vocabulary is fetched now, so that no instance needs it from the network.
ENV TIKTOKEN_CACHE_DIR=/srv/tiktoken
RUN python -c "import tiktoken; tiktoken.get_encoding('o200k_base')" && useradd --create-home frugal
USER frugal
ENV FRUGAL_HOME=/home/frugal/data

EXPOSE 2026
HEALTHCHECK --interval=5s --timeout=8s --start-period=60s \
  CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:2026/healthz')"]
# Idle connections outlast a proxy's, so that none is closed just as a request sets out on it.
CMD ["uvicorn", "aegra_api.main:app", "--host", "0.0.0.0", "--port", "2026", \
  "--env-file", "deploy/aegra.env", "--timeout-keep-alive", "75"]
