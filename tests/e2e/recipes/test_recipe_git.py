"""The git recipe, with the real git."""

import pytest

from recipe_kit.repositories import GitRepository

pytestmark = pytest.mark.needs("git", "dpkg-query")

URL = "https://example.com/lab/model.git"
RECIPE = ["git", f"url={URL}"]


@pytest.fixture
def origin(host):
    origin = GitRepository(host, URL)
    origin.commit({"code": "one", "notes": "one", ".gitignore": "ignored"})
    return origin


def test_clones_then_updates_around_local_changes(host, origin):
    host.succeeds(*RECIPE)
    host.write("model/notes", "mine")
    commit = origin.commit({"code": "two"})
    assert f"model is at {commit[:7]}" in host.succeeds(*RECIPE).stdout
    assert host.sh("cat model/code model/notes") == "twomine"


def test_moves_between_a_tag_a_commit_and_a_branch(host, origin):
    host.sh(f"git -C {origin.folder} tag v1")
    second = origin.commit({"code": "two"})
    host.sh(f"git -C {origin.folder} checkout -qb next")
    origin.commit({"code": "three"})
    host.sh(f"git -C {origin.folder} checkout -q main")
    for ref, code in [("v1", "one"), ("v1", "one"), (second, "two"), ("next", "three")]:
        host.succeeds(*RECIPE, f"ref={ref}", "path=src/my model")
        assert host.sh("cat 'src/my model/code'") == code


@pytest.mark.parametrize("name", ["code", "untracked", "ignored"])
def test_never_overwrites_a_local_file(host, origin, name):
    host.succeeds(*RECIPE)
    host.write(f"model/{name}", "mine")
    commit = origin.commit({name: "theirs"})
    assert "cannot fast-forward" in host.fails(*RECIPE)
    assert "cannot check out" in host.fails(*RECIPE, f"ref={commit}")
    assert host.sh(f"cat model/{name}") == "mine"


def test_a_diverged_branch_stays_as_it_is(host, origin):
    host.succeeds(*RECIPE)
    mine = host.sh("cd model; git commit -q --allow-empty -m Mine; git rev-parse HEAD")
    origin.commit({"code": "two"})
    assert "cannot fast-forward" in host.fails(*RECIPE)
    assert host.sh("git -C model rev-parse HEAD") == mine


def test_commits_on_a_detached_head_get_a_branch(host, origin):
    host.succeeds(*RECIPE)
    mine = host.sh("cd model; git checkout -q --detach; git commit -q --allow-empty -m Mine; git rev-parse HEAD")
    host.succeeds(*RECIPE, "ref=main")
    assert host.sh(f"git -C model branch --contains {mine}") == f"kept-{mine[:7]}"


def test_refuses_another_repository_and_a_ref_that_is_none(host, origin):
    host.succeeds(*RECIPE)
    host.write("model/code", "mine")
    assert "another repository" in host.fails("git", "url=https://example.com/fork/model")
    assert "not a branch, tag or commit" in host.fails(*RECIPE, "ref=--force")
    assert "cannot check out code" in host.fails(*RECIPE, "ref=code")
    assert host.sh("cat model/code") == "mine"
