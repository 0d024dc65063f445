"""The `tarry` command."""

import sys

from tarry import _bridge


def main() -> int:
    return _bridge.command(["tarry", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
