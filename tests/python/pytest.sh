#!/usr/bin/env bash
set -euo pipefail
root=$(dirname "$0")/../..

"$root/scripts/venv"
exec "$root/.venv/bin/python" -m pytest --quiet -p no:cacheprovider "$@"
