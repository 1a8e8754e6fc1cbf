#!/usr/bin/env bash
# Prints the path of a Python that Aegra runs on, and fetches one if there is none.
set -euo pipefail
shopt -s nullglob

fetched=$PWD/.venv-python
for python in python3.12 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.12*/bin/python \
  "${RUNNER_TOOL_CACHE:-/nonexistent}"/Python/3.12*/*/bin/python "$fetched/bin/python" python3.13; do
  if "$python" -c 'import ensurepip, sys; print(sys.executable)' 2>/dev/null; then
    exit
  fi
done
for conda in micromamba mamba conda; do
  if command -v "$conda" >/dev/null; then
    "$conda" create -y -q -p "$fetched" --override-channels -c conda-forge python=3.12 pip >&2
    echo "$fetched/bin/python"
    exit
  fi
done
echo "Aegra needs Python 3.12. Install it, or micromamba, which can fetch it." >&2
exit 1
