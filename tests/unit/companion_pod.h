#pragma once

#include "bucket/storage.h"
#include "companion/companion.h"
#include "companion/stored_runs.h"
#include "fake_pod.h"
#include "local_pod.h"
#include "support.h"

namespace tpu {

/// Stands for gcloud here and on the workers. Its bucket is the folder $cloud/b, and files beside that are
/// its faults.
constexpr std::string_view kFakeCloud = R"sh(
echo "$*" >>"$cloud/calls"
refuse() { echo "ERROR: (gcloud.$1) $2" >&2; exit 1; }
if [[ $1 == config ]]; then echo tpu@p.iam.gserviceaccount.com; exit; fi
if [[ $1 == compute ]]; then
  [[ ! -s $cloud/refuses.$4 ]] || refuse compute "$(<"$cloud/refuses.$4")"
  [[ $5 != tpu-config-probe-* ]] || refuse compute NOT_FOUND
  if [[ $4 == describe ]]; then cat "$cloud/state.$3"; else echo "$*" >>"$cloud/deletes"; fi
  exit
fi
[[ ! -s $cloud/refuses.storage ]] || refuse storage "$(<"$cloud/refuses.storage")"
set -- "${@/#gs:\/\//$cloud/}"
shopt -s nullglob
case "$2 $3" in
  'cp -') mkdir -p "${4%/*}" && cat >"$cloud/draft$$" && mv "$cloud/draft$$" "$4" ;;
  'cp --read-paths-from-stdin') while read -r url; do echo "$url" >>"$cloud/downloads"; cp "$cloud/${url#gs://}" . || exit; done ;;
  'cp --recursive')
    find . -type l | while IFS= read -r file; do
      mkdir -p "$8/${file%/*}" && cp -L "$file" "$8/$file" && echo "file://$file,,OK," | tee -a "$cloud/uploads" >>"$6"
    done ;;
  'rsync --recursive')
    [[ -d $4 ]] || refuse storage 'matched no objects'
    cp -rnv "$4/." . | grep -a "^'.*/files/" | grep -av "/\.' ->" >>"$cloud/downloads"; exit 0 ;;
  'ls --json')
    for file in $4; do list+=${list:+,}'{"type":"cloud_object","metadata":{"bucket":"b","name":"'${file#"$cloud/b/"}'"}}'; done
    echo "[$list]" ;;
  rm*) rm "$3" ;;
  cat*) files=($3); [[ -e ${files[0]} ]] || refuse storage 'matched no objects'; cat "${files[@]}" ;;
esac
)sh";

constexpr const char* kUntilGo = "until [[ -e go ]]; do sleep 0.05; done";

/// A local pod with companions that waste no time, and a keeper's means to call them.
class CompanionPod {
 public:
  explicit CompanionPod(int size = 2) : pod(size), fake_(size) {
    fs::create_directories(cloud / "b");
    set("state.tpu-vm", "READY,HEALTHY,tpu-config\n");
    set("state.queued-resources", "ACTIVE,,tpu-config\n");
    pod.install("gcloud", "cloud=" + cloud.string() + std::string(kFakeCloud));
    setenv("PATH", (pod.home().parent_path().parent_path().string() + "/bin:" + path_).c_str(), 1);
    site_.emplace(Site{pod.loop, fake_, [this](const Pod&) { return std::make_unique<Forwarder>(pod); },
                       fake_, fake_.target, std::chrono::seconds(30)});
  }
  CompanionPod(const CompanionPod&) = delete;
  ~CompanionPod() { setenv("PATH", path_.c_str(), 1); }

  Fleet& fleet() { return fleet_ ? *fleet_ : fleet_.emplace(*site_); }
  TargetSpec& target() { return fake_.target; }

  StartFields run_of(const std::string& job, const std::string& name, const std::string& script) const {
    StartFields fields = pod.fields(script);
    fields.record.name = name;
    fields.record.job = job;
    fields.record.job_digest = job.empty() ? "" : "s.a.b.c.d.e.f";
    return fields;
  }

  /// The keeper stays until `leave`.
  RunRecord launch(const std::string& script, const std::string& name = "train") {
    StartFields fields = run_of(spec.job, name, script);
    fields.record.has_results = !spec.results.empty();
    spec.run = fields.record.id;
    restart(std::chrono::hours(1));
    return pod.detach(fields);
  }
  void leave() { restart(Duration(200)); }
  void restart(Duration keeper_timeout) {
    spec.keeper_timeout = keeper_timeout;
    const CompanionStart start = start_companions(fleet(), spec);
    INFO(start.answers.workers[0].trouble.cause);
    REQUIRE(start.answers.all_ok());
    REQUIRE(start.refusal.empty());
  }

  void set(const std::string& name, std::string_view text) const { write_file(cloud / name, text); }
  Strings lines_of(const std::string& name) const { return words(read_or_empty(cloud / name), "\n"); }
  fs::path stored(const std::string& name) const { return cloud / "b/train/1/.tpu-config" / name; }

  /// With no gcloud, so that it is no call and meets no fault.
  StoredRun run() const {
    std::string text;
    std::error_code absent;
    for (const auto& file : fs::directory_iterator(stored("runs/records"), absent))
      text += read_or_empty(file);
    for (const StoredRun& found : parse_stored_runs(text, spec.home)) {
      if (found.run.id == spec.run) return found;
    }
    return {};
  }
  StoredRun await_reason(StoredRun::Tpu tpu, const std::string& why) {
    StoredRun seen;
    try {
      pod.await([&] { return (seen = run()).tpu == tpu && contains(seen.why, why); });
    } catch (const std::runtime_error&) {
      FAIL("no \"" << why << "\"; the pod says: " << static_cast<int>(seen.tpu) << " " << seen.why);
    }
    CHECK(lines_of("deletes").empty());
    return seen;
  }
  StoredRun await_delete() {
    pod.await([&] { return !lines_of("deletes").empty(); });
    return run();
  }

  const Sandbox sandbox;
  const fs::path cloud = sandbox.path / "cloud";
  LocalPod pod;
  CompanionSpec spec{
      .job = "20200101-000000-job",
      .name = "train",
      .home = "gs://b/train/1",
      .delete_after = DeleteAfter::end,
      .tpu = OwnTpu{"my-tpu", "z", "p"},
      .pace = {
          .tick = Duration(100), .ship_every = Duration(500), .shortest_pause = Duration(100), .launch = {}}};

 private:
  struct Forwarder : Transport {
    explicit Forwarder(LocalPod& local) : to(local) {}
    std::unique_ptr<Link> link_to(const WorkerId& worker) override { return to.link_to(worker); }
    Strings login_command(const WorkerId& /*worker*/, const Strings& /*flags*/) const override { return {}; }
    LocalPod& to;
  };

  FakePod fake_;
  std::string path_ = environment_value("PATH");
  std::optional<Site> site_;
  std::optional<Fleet> fleet_;

 public:
  Storage storage{pod.loop, fake_};
};

}  // namespace tpu
