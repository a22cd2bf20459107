"""The docs' commands, what they say that those print, and the docs' links."""

import re
from pathlib import Path

import pytest
from harness import BUILD, CACHE, MUSTER, ROOT, build_flags, run, succeeded
from variants import full_size

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Other tests are using the build, so nothing may build here. These tests are part of `./dev test`, so for that it is
# enough that CI runs it. Of `./dev demo`, what follows its build is run.
DEV = f"""#!/bin/sh
case $1 in
  test) exec grep -x './dev test' '{ROOT}/.ci/run' ;;
  demo) exec '{ROOT}/tools/demo.sh' ;;
  *) exit 2 ;;
esac
"""
# What a page's commands print, where the page does not show it.
ALSO_PRINTED = {
    "README.md": ["wrote model.safetensors"],
    "writing-a-plugin.md": ["rank 2 of 3", "indexed-job, ABI 1"],
    "embedding.md": ["from 2 ranks on vertex"],
    "training.md": ["wrote model.safetensors"],
    **{f"{name}.md": ["train.py ran"] for name in ("aiplatform", "azureml", "sagemaker", "troubleshooting", "vertex")},
    **{f"{name}.md": ["train.py ran"] for name in ("kubernetes", "slurm")},
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def write_readers_files(page):
    """A checkout, and the files that the pages take their reader to have."""
    for name, target in {"build": BUILD, "core": ROOT / "core", "examples": ROOT / "examples"}.items():
        Path(name).symlink_to(target)
    Path("dev").write_text(DEV)
    Path("dev").chmod(0o755)
    for folder in (".", "src"):
        Path(folder).mkdir(exist_ok=True)
        for script in ("train.py", "pretrain.py", "tune.py", "driver.py"):
            Path(folder, script).write_text(f"print('{script} ran')\n")
    rows = "".join(f"{row},{row % 17},{'yes' if row % 17 > 8 else 'no'}\n" for row in range(200))
    for table in ("sales.csv", "new.csv"):
        Path(table).write_text("id,calls,churned\n" + rows)
    if job_files := blocks(page, "yaml"):
        Path("job.yaml").write_text(job_files[0])


WITH_COMMANDS = [pytest.param(PAGES[0], marks=full_size), *(page for page in PAGES[1:] if blocks(page, "sh"))]


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_every_command_runs_and_prints_what_the_page_shows(installed, page):
    write_readers_files(page)
    script = "".join(blocks(page, "sh")).replace(" && ", "; ")
    python = CACHE / ("dask" if "--framework dask" in script else "torch") / "bin"
    env = {"PATH": f"{installed}/bin:/usr/bin:/bin:/usr/sbin:{python}", "CXXFLAGS": build_flags()}
    output = succeeded(run(["sh", "-ec", f"exec 2>&1; {script}"], env))
    shown = [*"".join(blocks(page, "output")).splitlines(), *ALSO_PRINTED.get(page.name, [])]
    assert [line for line in shown if not re.search(re.escape(line).replace("…", ".*"), output)] == [], output


@pytest.mark.parametrize(
    ("page", "language", "example"),
    [("kubernetes.md", "yaml", "kubernetes/job.yaml"), ("slurm.md", "sbatch", "slurm/train.sbatch")],
)
def test_a_schedulers_page_begins_with_the_example_that_has_run_on_it(page, language, example):
    assert (ROOT / "examples" / example).read_text().endswith(blocks(ROOT / "docs" / page, language)[0])


@pytest.mark.parametrize(("option", "file"), [("--markdown", "reference.md"), ("--man", "muster.1")])
def test_the_reference_is_current(option, file):
    cure = f"run: muster help {option} > docs/{file}"
    assert succeeded(run([MUSTER, "help", option])) == (ROOT / "docs" / file).read_text(), cure


def test_the_python_examples_run(installed):
    script = "".join(blocks(ROOT / "docs/python.md", "python"))
    done = run(["python3", "-c", script], {"PYTHONPATH": str(installed / "lib/muster/packages")})
    assert succeeded(done) == "local 1 None\n"


def test_the_pytorch_example_has_no_gloo_thread_left_to_abort_its_exit():
    list_threads = "\nos.system(f'cat /proc/{os.getpid()}/task/*/comm > threads')"
    script = (ROOT / "examples/torch/train.py").read_text() + list_threads
    succeeded(run([MUSTER, "run", "--procs-per-node", 1, "--", CACHE / "torch/bin/python", "-c", script]))
    threads = Path("threads").read_text()
    assert "python" in threads
    assert "gloo" not in threads


def test_the_new_framework_compiles():
    (source,) = blocks(ROOT / "docs/adding-a-framework.md", "cpp")
    includes = [f"-I{ROOT / folder}" for folder in (".", "core", "core/include")]
    succeeded(run(["c++", "-std=c++20", "-fsyntax-only", *includes, "-xc++", "-"], input=source))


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
