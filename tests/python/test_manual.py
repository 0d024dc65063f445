"""Runs the manual's samples, and follows its links and paths.

Each sample runs on the CPU, in a new folder with an empty cache. Fenced blocks with no prose
between them go together, in one of these forms:

cpp or python     It must print nothing. C++ with no `main` is the body of one.
... then output   What it prints, standard error included. `...` matches anything.
... then console  Commands that run it, as `./main` or `main.py`.
console           Each line that starts with `$ ` is run, and its output is compared. `tarry`,
                  `build/`, `scripts/` and `tests/` are at hand.
sh or text        Not run. `sh` is only for commands that install, build, download or take long.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import BUILD, ROOT
from launching import output_of, started

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^ *(`{3,}|~{3,})([^\n]*)\n(.*?)^ *\1$", re.MULTILINE | re.DOTALL)
PROMPT = re.compile(r"^\$ (.*)\n", re.MULTILINE)
PREAMBLE = "#include <fstream>\n#include <iostream>\n#include <tarry/tarry.h>\n"
# How a user runs a sample in each language.
RUNNERS = {"cpp": "./main", "python": "python main.py"}
NOT_RUN = ("sh", "text")
# tests/packaging/ builds the first block of each of these kinds, in every way that the page gives.
PACKAGED = [("README.md", "cpp"), ("README.md", "cmake")]
# The launchers run on the loopback alone, for any user, and with any number of cores.
LAUNCHERS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "PET_LOCAL_ADDR": "127.0.0.1",
}


@dataclass(frozen=True)
class Block:
    place: str
    kind: str
    text: str


def name_of(page):
    return str(page.relative_to(ROOT))


def groups_in(page):
    """Its blocks. Those with no prose between them are one group."""
    text = page.read_text()
    groups, end = [], None
    for match in FENCED.finditer(text):
        if end is None or text[end : match.start()].strip():
            groups.append([])
        line = text.count("\n", 0, match.start()) + 1
        groups[-1].append(Block(f"{name_of(page)}:{line}", match[2], textwrap.dedent(match[3])))
        end = match.end()
    return groups


def find_samples():
    samples, packaged = [], list(PACKAGED)
    for page in PAGES:
        for group in groups_in(page):
            if (name_of(page), group[0].kind) in packaged:
                packaged.remove((name_of(page), group[0].kind))
            elif not all(block.kind in NOT_RUN for block in group):
                samples.append(group)
    assert samples
    return samples


SAMPLES = find_samples()


def steps_in(console):
    before, *parts = PROMPT.split(console.text)
    assert parts and not before, "a console block starts with '$ '"
    return list(zip(parts[::2], parts[1::2], strict=True))


def steps_of(sample):
    """Each command to run, and what the page says that it prints."""
    match [block.kind for block in sample]:
        case ["console"]:
            return steps_in(sample[0])
        case [kind] if kind in RUNNERS:
            return [(RUNNERS[kind], "")]
        case [kind, "output"] if kind in RUNNERS:
            return [(RUNNERS[kind], sample[1].text)]
        case [kind, "console"] if kind in RUNNERS:
            steps, file = steps_in(sample[1]), RUNNERS[kind].split()[-1]
            assert any(file in command for command, _ in steps), f"no command runs {file}"
            return steps
        case kinds:
            pytest.fail(f"a sample cannot have the form {kinds}")


def build(source, program):
    """As the README says to."""
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "tarry"],
        env=os.environ | {"PKG_CONFIG_PATH": str(BUILD / "meson-uninstalled")},
        text=True,
    )
    compiler = shlex.split(os.environ.get("CXX", "g++"))
    command = [*compiler, "-std=c++20", "-Wall", "-Werror", "-x", "c++", "-", *shlex.split(flags)]
    subprocess.run([*command, "-o", program], input=source, text=True, check=True)


def is_fragment(block):
    return block.kind == "cpp" and "int main(" not in block.text


@pytest.fixture(scope="module")
def fragments(tmp_path_factory):
    """One program holds them all, since the headers take most of the time to compile.

    Its argument names the one to run, and the compiler's errors name it as a function.
    """
    source, choices = PREAMBLE, ""
    for block in filter(is_fragment, (sample[0] for sample in SAMPLES)):
        function = re.sub(r"\W", "_", block.place)
        source += f'void {function}() {{\n#line 1 "main.cc"\n{block.text}}}\n'
        choices += f'if (std::string(argv[1]) == "{block.place}") return {function}(), 0;\n'
    program = tmp_path_factory.mktemp("manual") / "fragments"
    build(f"{source}int main(int, char** argv) {{\n{choices}return 1;\n}}\n", program)
    return program


def put_program(block, folder, request):
    main = folder / "main"
    if block.kind == "python":
        main.with_suffix(".py").write_text(block.text)
    elif is_fragment(block):
        command = shlex.join([str(request.getfixturevalue("fragments")), block.place])
        main.write_text(f"#!/bin/sh\nexec {command}\n")
        main.chmod(0o755)
    elif block.kind == "cpp":
        build(block.text, main)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample[0].place)
def test_a_sample_prints_what_its_page_shows(sample, tmp_path, request):
    steps = steps_of(sample)
    needs_gpu = any("with-simulated-gpu" in command or "dry:" in command for command, _ in steps)
    if needs_gpu and not (BUILD / "tests" / "simulator" / "libcuda.so.1").exists():
        pytest.skip("Tarry was built without CUDA")
    put_program(sample[0], tmp_path, request)
    for folder in (ROOT / "scripts", ROOT / "tests"):
        (tmp_path / folder.name).symlink_to(folder)
    (tmp_path / "build").symlink_to(BUILD.resolve())
    environment = LAUNCHERS | {
        "PATH": f"{BUILD.resolve()}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "SIMULATED_GPU_PTX_DIR": str(tmp_path / "ptx"),
        "TARRY_BUILD_DIR": "build",
        "TARRY_CACHE": "on",
        "TARRY_CACHE_DIR": str(tmp_path / "cache"),
    }

    for command, shown in steps:
        shell = ["env", "-C", tmp_path, "bash", "-o", "pipefail", "-c", command]
        with started(shell, "cpu", tmp_path, **environment) as job:
            printed = output_of(job)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.DONT_ACCEPT_TRUE_FOR_1
        matches = doctest.OutputChecker().check_output(shown, printed, flags)
        assert matches, f"`{command}` printed\n{printed}\nbut the page shows\n{shown}"


def prose_of(page):
    return FENCED.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_and_paths_lead_somewhere(page):
    prose = prose_of(page)
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    for path, top in re.findall(r"`((\w+)/[\w./-]*)[` ]", prose):
        if top != "build" and (ROOT / top).is_dir() and not (ROOT / path).exists():
            broken.append(path)
    assert not broken
