#!/usr/bin/env bash
# Writes VERSION.zip, the code of a new project. Run it once for each release; never rewrite one.
set -euo pipefail
archive="$(cd "$(dirname "$0")" && pwd)/${1:?the version of the release}.zip"
cd "$(mktemp -d)"
frugal init .
python -m zipfile -c "$archive" app graphs nodes tests langgraph.json
