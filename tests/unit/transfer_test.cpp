#include <utility>

#include "history/history.h"
#include "protocol/requests.h"
#include "run/delivery.h"
#include "support.h"
#include "transfer/content_cache.h"
#include "transfer/freeze.h"
#include "transfer/upload_needs.h"

namespace tpu {
namespace {

std::vector<Upload> listed_uploads(const Strings& values, const Exclusions& exclusions = {}) {
  Loop loop;
  Problems problems;
  std::vector<Upload> uploads = resolve_uploads(values, "", problems);
  problems.throw_if_any();
  list_uploads(loop, uploads, exclusions);
  return uploads;
}

Strings sent_of(const std::string& folder, const Exclusions& exclusions = {}) {
  return listed_uploads({folder}, exclusions)[0].listing.names;
}

void arrange(const std::string& script) {
  const Captured done = run_bash("set -e\n" + script);
  INFO(done.err);
  REQUIRE(done.status == 0);
}

TEST_CASE("a .gitignore means the same with no checkout as it does to git") {
  const Sandbox sandbox;
  arrange(R"(mkdir -p p/{a/b/c,data/small,data/big,build,pkg/build}; cd p
    touch {.,a,a/b,a/b/c,data,data/small,data/big,build,pkg,pkg/build}/{x.log,keep.log,m.py} '#x' '!y' 'z '
    echo '!x.log' >a/b/.gitignore)");
  const std::string rules =
      GENERATE("*.log\n!keep.log\n", "data/*\n!data/small/\n", "/build", "build/\n!build/m.py", "a/**/m.py",
               "a/**\n!a/m.py", "**/b/c", "m.py/\n# x.log\n\n", "\\#x\n\\!y\nz\\ \nm.py  ", "*\n!*/\n!*.py",
               "\xEF\xBB\xBF*.log\r\n\r\ndata/\r\n", "[a-d]*/?.py", "/*.py\npkg/**/");
  INFO(rules);
  sandbox.write("p/.gitignore", rules);
  const Strings ours = sent_of("p");
  arrange("git init -q p");
  Strings gits = words(run_bash("git -C p ls-files -zo --exclude-standard").out, std::string_view("\0", 1));
  std::ranges::sort(gits);
  CHECK(ours == gits);
  CHECK(sent_of("p") == gits);
}

TEST_CASE("which ignore files count") {
  const Sandbox sandbox;
  arrange(R"(mkdir -p p/src p/venv; cd p; touch src/{a,b,c,d} venv/python
    printf '.*\na\n' >.gitignore; printf '#!include:.more\nb\n' >.gcloudignore; echo c >.more
    printf 'src\n!src/d\nd\n' >.dockerignore; echo '*' >venv/.gitignore)");
  if (GENERATE(false, true)) arrange("git init -q p");
  CHECK(sent_of("p") == Strings{"src/d"});
  CHECK(sent_of("p/src") == Strings{"d"});
  arrange("touch p/src/e p/d");
  CHECK(sent_of("p") == Strings{"d", "src/d", "src/e"});
  CHECK(sent_of("p", {.is_for_image = true}) == Strings{"src/d"});
  CHECK(sent_of("p", {{"./src/*", "!e"}}) == Strings{"d", "src/e"});
  arrange("rm -rf p/.git");
  CHECK(sent_of("p/venv") == Strings{".gitignore", "python"});
  sandbox.write("p/.gitignore", std::string("\xFF\xFE.\0e\0", 6));
  CHECK_THROWS_WITH(sent_of("p"), Has(".gitignore: is UTF-16"));
}

TEST_CASE("secrets, results and the history stay behind, however they are reached") {
  const Sandbox sandbox;
  arrange(R"(mkdir -p p/{out/0,conf,real/0} disk; cd p; touch main.py out/0/loss real/0/loss conf/token 1.out
    ln -s conf/token .env; ln conf/token twin; ln -s real logs; ln -s ../disk far; ln -s p ../alias)");
  if (GENERATE(false, true)) arrange("git init -q p");
  const auto whole = [&](const char* name) { return (sandbox.path / name).string(); };
  const Exclusions withheld{
      .paths = {whole("alias/.env"), whole("p/out/"), whole("p/logs"), whole("p/far"), whole("p/none")}};
  CHECK(sent_of("p", withheld) == Strings{"1.out", "main.py"});
  CHECK(sent_of("p/out", {.paths = {whole("p")}}) == Strings{"0/loss"});
  CHECK(listed_uploads({"p/.env"}, withheld)[0].source == whole("p/conf/token"));

  const auto into_itself = listed_uploads({"p"}, {.paths = {whole("p")}});
  CHECK(into_itself[0].listing.results == Strings{"1.out"});
  CHECK(std::ranges::count(into_itself[0].listing.names, "main.py") == 1);

  sandbox.write(History::root() / "format", "1");
  sandbox.write("home/notes", "");
  CHECK(std::ranges::count(sent_of("home"), ".local/state/tpu-config/format") == 0);
}

TEST_CASE("what will be missed on a worker is named, and nothing else") {
  const Sandbox sandbox;
  arrange(R"(mkdir -p p/{net/models,__pycache__,.venv,data} shared; cd p; git init -q
    touch net/{a,models/b}.py __pycache__/a.pyc .venv/a.py data/set main.py ../shared/a
    printf 'models/\n__pycache__\n.venv\n/data\n' >.gitignore
    ln -s main.py near; ln -s /nowhere/at/all disk; ln -s ../shared beside; ln -s "$PWD/main.py" whole
    echo '*.bin filter=lfs' >.gitattributes; echo 'version https://git-lfs.github.com/spec/v1' >w.bin
    mkdir sub; git update-index --add --cacheinfo "160000,$(git hash-object main.py),sub")");
  const std::string alone = join(omissions(listed_uploads({"p"})), "\n");
  for (const char* named :
       {"left out net/models,", "beside -> ../shared", "whole -> /", "w.bin", "empty: sub"})
    CHECK_THAT(alone, Has(named));
  for (const char* harmless : {"pycache", ".venv", "near", "disk", "data"}) CHECK_THAT(alone, !Has(harmless));
  CHECK_THAT(join(minor_omissions(listed_uploads({"p"})), ""), Has("left out data,"));
  CHECK_THAT(join(omissions(listed_uploads({"p", "shared", "p/net/models:p/net/models"})), ""),
             !Has("beside") && !Has("models"));
}

TEST_CASE("a frozen upload keeps its content, modes and times") {
  const Sandbox sandbox;
  arrange(R"(mkdir -p p/{vendor/deep,empty}; echo old >p/vendor/deep/a; touch p/gone; echo 1 >one
    ln -s vendor p/link; chmod 750 one; chmod 555 p/vendor/deep p/vendor; touch -d @5.25 one)");
  std::vector<Upload> uploads = listed_uploads({"p", "one"});
  fs::remove("p/gone");
  Loop loop;
  freeze_uploads(loop, uploads, "frozen");
  const auto describe = [](const fs::path& path) {
    return run_bash("find " + path.string() +
                    " -printf '%P %y %m %l' -type f -printf ' %s %T@' , -printf '\n' | sort")
        .out;
  };
  CHECK(describe(uploads[0].source) == describe("p"));
  CHECK(describe(uploads[1].source) == describe("one"));
  CHECK(uploads[0].source == sandbox.path / "frozen/0/p");
  CHECK(uploads[0].listing.names == Strings{"empty", "link", "vendor/deep/a"});
  remove_frozen("frozen");
  remove_frozen("p");
  remove_frozen("absent");
  CHECK((!fs::exists("frozen") && !fs::exists("p")));
}

/// Two deliveries, whose workers' needs are their findings: "conflict", "changes" or anything else.
struct TwoDeliveries {
  TransferPlan plan{"", [](const WorkerId& /*worker*/, const std::string& findings) {
                      return Needs{.transfers = std::vector<Transfer>(findings == "changes\n" ? 1 : 0),
                                   .refusal = findings == "conflict\n" ? "no" : ""};
                    }};
  Relay relay{.workers = 2};
  Delivery first{{}, plan, relay};
  Delivery second{{}, plan, relay};
};

TEST_CASE("no copy is changed while another worker may still refuse the upload") {
  TwoDeliveries pod;
  const Time start, later = start + std::chrono::minutes(1);
  pod.first.expect();
  pod.second.expect();
  pod.first.begin();
  CHECK(pod.first.on_prepared("changes", start).waits);
  SECTION("one that cannot be reached is not waited for long") {
    CHECK(pod.first.poll(later).transfers.size() == 1);
  }
  SECTION("one that is comparing is") {
    pod.second.begin();
    CHECK(pod.first.poll(later).waits);
    const bool refuses = GENERATE(false, true);
    pod.second.on_prepared(refuses ? "conflict" : "", later);
    CHECK(pod.relay.has_news);
    const Delivery::Move move = pod.first.poll(later);
    CHECK(move.refusal == (refuses ? "no" : ""));
    CHECK(move.transfers.empty() == refuses);
  }
}

TEST_CASE("the changes to a list turn the last one into it") {
  const Sandbox sandbox;
  std::mt19937 random(1);
  std::string last;
  for (int round = 0; round < 12; ++round) {
    std::vector<Entry> entries;
    for (const char* name : {" a", "a", "a\n", "a ./b", "a.b", "a/b", "b\\0"}) {
      if (random() % 3 != 0) entries.push_back({name, S_IFREG, static_cast<std::time_t>(random() % 2)});
    }
    const std::string list = format_list(entries);
    const ListChanges changes = changes_since_last("key", version_of(list), list);
    CHECK(changes.old_version == (round == 0 ? "" : version_of(last)));
    CHECK(changes_since_last("key", version_of(list), list).additions == changes.additions);
    sandbox.write("last", std::exchange(last, list));
    if (round == 0) continue;
    CHECK(run_bash(worker_code({"transfer.sh", "lists.sh"},
                               "additions=" + quote_records(changes.additions) + "\napply_changes last",
                               {{"deletions", changes.deletions}}))
              .out == list);
  }
}

TEST_CASE("changes are edits only if the same names are plain files before and after") {
  const Sandbox sandbox;
  const std::vector<Entry> before = {{"a", S_IFREG, 1}, {"b", S_IFREG, 1}, {"c", S_IFDIR}};
  const auto changes_to = [&](const std::vector<Entry>& after) {
    changes_since_last("key", version_of(format_list(before)), format_list(before));
    return changes_since_last("key", version_of(format_list(after)), format_list(after));
  };
  CHECK(changes_to({{"a", S_IFREG, 2}, {"b", S_IFREG | 1U, 1}, before[2]}).are_edits);
  CHECK_FALSE(changes_to({before[0], before[2]}).are_edits);
  CHECK_FALSE(changes_to({before[0], {"bb", S_IFREG, 1}, before[2]}).are_edits);
  CHECK_FALSE(changes_to({{"a", S_IFREG, 2}, before[1], before[2], {"d", S_IFREG}}).are_edits);
  CHECK_FALSE(changes_to({before[0], {"b", S_IFLNK}, before[2]}).are_edits);
  CHECK_FALSE(changes_to({before[0], before[1], {"c", S_IFDIR | 1U}}).are_edits);
}

TEST_CASE("no damage to the remembered list gives wrong changes") {
  const Sandbox sandbox;
  const auto list_at = [](std::time_t time) {
    return format_list({{"a", S_IFREG, time}, {"b", S_IFREG, 1}});
  };
  const auto changes_to = [&](std::time_t time) {
    return changes_since_last("key", version_of(list_at(time)), list_at(time));
  };
  changes_to(1);
  changes_to(2);
  const fs::path file = cache_file({"key", "list"});
  const std::string whole = read_or_empty(file);
  for (size_t at = 0; at < whole.size(); ++at) {
    for (const std::time_t time : {2, 3}) {
      write_file(file, whole.substr(0, at) + "7" + whole.substr(at + 1));
      const ListChanges changes = changes_to(time);
      if (changes.old_version.empty()) continue;
      CHECK(changes.old_version == version_of(list_at(time - 1)));
      CHECK(changes.deletions + changes.additions == "1d;" + format_list({{"a", S_IFREG, time}}));
    }
  }
}

}  // namespace
}  // namespace tpu
