"""t5x and t5x-run, with the real pip and git and a T5X whose main.py records its arguments."""

import json

import pytest

from recipe_kit.host import HOME
from recipe_kit.repositories import GitRepository
from recipe_kit.wheels import Wheel, publish, source_tree

pytestmark = pytest.mark.needs("git", "dpkg-query")

MAIN = "import json, os, sys\njson.dump(sys.argv[1:], open('arguments', 'w'))\nsys.exit(int(os.getenv('STATUS', 0)))\n"


def checkout(folder, version="1"):
    """The files of a T5X checkout that will lie in `folder`."""
    editable = Wheel("t5x", "0.0.0", extras={"tpu": ["libtpu"]}, files={"t5x.pth": f"{HOME}/{folder}\n"})
    return source_tree(editable) | {"t5x/__init__.py": f"__version__ = 'v{version}'\n", "t5x/main.py": MAIN}


@pytest.fixture
def host(host):
    host.make_venv()
    publish(host, Wheel("libtpu", "1"), index="https://storage.googleapis.com/jax-releases/libtpu_releases.html")
    for name, content in checkout("my t5x").items():
        host.write(f"my t5x/{name}", content)
    return host


@pytest.fixture
def installed(host):
    host.sh("venv/bin/python -m pip install -e './my t5x'")
    return host


def test_clones_from_github_then_updates(host):
    repository = GitRepository(host, "https://github.com/google-research/t5x")
    for version in ("1", "22"):
        repository.commit(checkout("t5x", version))
        assert f"t5x v{version} in {HOME}/t5x/t5x" in host.succeeds("t5x").stdout
    assert host.installed() == {"t5x": "0.0.0", "libtpu": "1"}
    assert host.pip_calls()[0]["args"][:3] == ["install", "-e", ".[tpu]"]


def test_an_uploaded_folder_with_more_packages_and_projects(host):
    publish(host, Wheel("t5", "0.9"), Wheel("t5", "1.0"))
    host.write("tasks/my_tasks.py", "")
    host.write("models/my_models.py", "")
    words = ["source=~/my t5x", "pip_install=t5>0.1,<1", "project_dirs=tasks,~/models"]
    result = host.succeeds("t5x", *words, "--command", 'echo "in $PWD with $PYTHONPATH."')
    assert f"in {HOME} with {HOME}/tasks:{HOME}/models." in result.stdout
    assert host.installed()["t5"] == "0.9"
    later = host.sh("venv/bin/python -c 'import my_tasks, my_models; print(my_models.__file__)'")
    assert later == f"{HOME}/models/my_models.py"


def test_a_missing_folder_is_named_before_anything_is_installed(host):
    assert "absent has no t5x/main.py" in host.fails("t5x", "source=absent")
    assert "typo" in host.fails("t5x", "source=my t5x", "project_dirs=typo")
    assert host.pip_calls() == []


def test_run_passes_its_flags_and_then_the_words_unchanged(installed):
    words = ["--gin_file=a b.gin", "--gin.LENGTHS={'inputs': 512}", '--gin.TASK="$c4*"', ""]
    installed.succeeds("t5x-run", "run_mode=eval", "model_dir=gs://b/m/", "tfds_data_dir=gs://b/d", "--", *words)
    assert json.loads(installed.sh("cat arguments")) == [
        "--run_mode=eval",
        '--gin.MODEL_DIR="gs://b/m/logs"',
        "--tfds_data_dir=gs://b/d",
        *words,
    ]


def test_run_with_local_folders_and_caches_fails_as_t5x_does(installed):
    words = ['model_dir=~/a "b"', "tfds_data_dir=data", "seqio_additional_cache_dirs=gs://x,/y"]
    assert "has no seqio_additional_cache_dirs" in installed.succeeds("t5x-run", *words).stderr
    installed.sh("echo '# seqio_additional_cache_dirs' >>'my t5x/t5x/main.py'")
    installed.fails("t5x-run", *words, "--env", "STATUS=7")
    assert json.loads(installed.sh("cat arguments")) == [
        "--run_mode=train",
        f'--gin.MODEL_DIR="{HOME}/a \\"b\\"/logs"',
        f"--tfds_data_dir={HOME}/data",
        "--seqio_additional_cache_dirs=gs://x,/y",
    ]


def test_run_without_t5x_names_the_recipe_that_installs_it(host):
    assert "put --recipe t5x first" in host.fails("t5x-run", "model_dir=m", "tfds_data_dir=d")
