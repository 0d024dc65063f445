"""The `tarry` command."""

import sys

from tarry import _bridge, _run


def main() -> int:
    if sys.argv[1:2] == ["run"]:
        _run.main(sys.argv[2:])
        return 0
    return _bridge.command(["tarry", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
