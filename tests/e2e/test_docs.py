"""The commands in the README and the tutorials, and the docs' links."""

import re
from pathlib import Path

import pytest
from harness import BUILD, ROOT, build_flags, run, succeeded

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
# These tests are part of `./dev test`, so for that it is enough that CI runs it.
DEV = f"""#!/bin/sh
[ "$1" != test ] || exec grep -x './dev test' '{ROOT}/.ci/run'
exec '{ROOT}/dev' "$@"
"""


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("README.md", ["rank 1 of 2", "wrote model.safetensors"]),
        ("docs/writing-a-plugin.md", ["rank 2 of 3", "indexed-job, ABI 1"]),
        ("docs/embedding.md", ["from 2 ranks on vertex"]),
    ],
)
def test_every_command_runs(installed, page, expected):
    for name, target in {"build": BUILD, "core": ROOT / "core", "examples": ROOT / "examples"}.items():
        Path(name).symlink_to(target)
    Path("dev").write_text(DEV)
    Path("dev").chmod(0o755)
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)).replace(" && ", "; ")
    env = {"PATH": f"{installed}/bin:/usr/bin:/bin", "CXXFLAGS": build_flags()}
    output = succeeded(run(["sh", "-ec", f"exec 2>&1; {script}"], env))
    assert [words for words in expected if words not in output] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_architecture_lists_every_folder_of_core():
    listed = re.findall(r"^\| `core/(\w+)", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(path.name for path in (ROOT / "core").iterdir() if path.is_dir())
