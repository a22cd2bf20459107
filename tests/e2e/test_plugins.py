"""Loading, verifying and writing plugins."""

import shutil

import pytest
from harness import BUILD, PLATFORMS, ROOT, SHOW, emulate, inspect, muster, results, run, succeeded


def flawed(flaw):
    return BUILD / f"tests/plugins/{flaw}/plugin_{flaw}.so"


def test_a_plain_c_plugin_is_loaded_and_its_answer_validated():
    env = {"TEST_PLATFORM": "job-7"}
    assert inspect(env, "--plugin-dir", BUILD / "tests/plugins/NONE")["job"]["id"] == "job-7"
    done = muster("inspect", "--plugin-dir", BUILD / "tests/plugins/IMPOSSIBLE_JOB", env=env)
    assert done.returncode == 78
    assert "replica/index is '5'" in done.stderr


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("OTHER_ABI", "ABI version 2"),
        ("SHORT_TABLE", "struct_size"),
        ("MISSING_SYMBOL", "undefined symbol: function_that_no_library_has"),
        ("not a library", "invalid ELF header"),
        ("truncated", "truncated"),
    ],
)
def test_a_broken_plugin_is_reported_and_never_means_local(tmp_path, flaw, reason):
    if flaw.isupper():
        shutil.copy(flawed(flaw), tmp_path)
    else:
        whole = (BUILD / "lib/muster/plugins/local.so").read_bytes()
        (tmp_path / "broken.so").write_bytes(whole[:5000] if flaw == "truncated" else b"text" * 100)
    for command in ("plugins", "inspect"):
        done = muster(command, "--plugin-dir", tmp_path)
        assert done.returncode == 78
        assert reason in done.stderr
        assert "boost::" not in done.stderr
    assert inspect({}, "--plugin-dir", tmp_path, "--platform", "local")["platform"] == "local"
    assert inspect({"AZUREML_RUN_ID": "run"}, "--plugin-dir", tmp_path)["platform"] == "azureml"


def test_a_score_that_fails_never_means_a_job_of_one():
    folder = ["--plugin-dir", flawed("NO_SCORE").parent]
    for words in (["plugins", *folder], ["run", *folder, "true"], ["run", *folder, "--platform", "test", "true"]):
        done = muster(*words)
        assert (done.returncode, "the cluster's file is unreadable" in done.stderr) == (78, True)
    assert inspect({"AZUREML_RUN_ID": "r"}, *folder)["platform"] == "azureml"


@pytest.mark.parametrize("platform", PLATFORMS)
def test_our_own_plugins_verify(platform):
    report = succeeded(muster("plugins", "verify", BUILD / f"lib/muster/plugins/{platform}.so"))
    assert [line.split()[0] for line in report.splitlines()] == ["ok"] * 4
    assert "warning" not in report
    assert "not checked" not in report


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        ("OTHER_ABI", "exports and ABI: it was built for plugin ABI version 2"),
        ("CRASH", "it crashes: its process was killed by SIGABRT"),
        ("HANG", "it hangs: no answer within 1"),
        ("GREEDY", "declines foreign environments: it claims an environment of"),
        ("WRONG_INDEX", "describes what it emulates: it emulates trainer 1"),
        ("FIXED_LEADER", "the leader is localhost:1, which is none of the ports"),
        ("TWO_LEADERS", "replicas agree: "),
    ],
)
def test_verify_names_the_flaw(flaw, words):
    done = muster("plugins", "verify", flawed(flaw), *(["--timeout", 1] if flaw == "HANG" else []))
    assert done.returncode == 78
    assert any(line.startswith("FAILED") and words in line for line in done.stdout.splitlines()), done.stdout


@pytest.mark.parametrize(("file", "platform"), [("acme.so", "acme"), ("indexed_job.so", "indexed-job")])
def test_the_examples_build_outside_the_tree_and_run_a_job(build_example, file, platform):
    folder = build_example("plugins") / "plugins"
    assert "warning" not in succeeded(muster("plugins", "verify", folder / file))
    workers = results(succeeded(emulate(f"{platform} --plugin-dir {folder}", "run", "--", *SHOW, nodes=3)))
    assert sorted((worker["RANK"], worker["WORLD_SIZE"]) for worker in workers) == [("0", "3"), ("1", "3"), ("2", "3")]


def test_the_c_example_needs_only_plugin_h(tmp_path):
    source = ROOT / "examples/plugins/indexed_job.c"
    assert len(source.read_text().splitlines()) < 80
    (tmp_path / "muster").mkdir()
    shutil.copy(ROOT / "core/include/muster/plugin.h", "muster")
    succeeded(run(["cc", "-std=c99", "-shared", "-fPIC", "-I.", source, "-o", "job.so"]))
    succeeded(muster("plugins", "verify", "job.so"))
