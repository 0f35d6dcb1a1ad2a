#include "keeper/store/job_format.h"

#include <nlohmann/json.hpp>

// The names of the members below are the keys of the format, so none may change. A key that is missing leaves
// its member at the default, so members may be added.

namespace nlohmann {

template <>
struct adl_serializer<tpu::Duration> {
  static void to_json(json& to, const tpu::Duration& duration) { to = duration.count(); }
  static void from_json(const json& from, tpu::Duration& duration) {
    duration = tpu::Duration(from.get<std::int64_t>());
  }
};

}  // namespace nlohmann

namespace tpu {
namespace {

using nlohmann::json;

template <typename Value>
void put(json& object, const char* key, const Value& value) {
  object[key] = value;
}

template <typename Value>
void put(json& object, const char* key, const std::optional<Value>& value) {
  if (value) object[key] = *value;
}

template <typename Value>
void take(const json& object, const char* key, Value& value) {
  if (object.contains(key)) object.at(key).get_to(value);
}

template <typename Value>
void take(const json& object, const char* key, std::optional<Value>& value) {
  if (object.contains(key)) value = object.at(key).get<Value>();
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PUT_MEMBER(member) put(object, #member, value.member);
#define TAKE_MEMBER(member) take(object, #member, value.member);
#define STORED(Type, ...)                                               \
  void to_json(json& object, const Type& value) {                       \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(PUT_MEMBER, __VA_ARGS__))  \
  }                                                                     \
  void from_json(const json& object, Type& value) {                     \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(TAKE_MEMBER, __VA_ARGS__)) \
  }
/// `names` are the words for the enum's values, in their order.
#define STORED_ENUM(Type, names)                                                                \
  void to_json(json& word, const Type& value) {                                                 \
    word = words(names).at(static_cast<size_t>(value));                                         \
  }                                                                                             \
  void from_json(const json& word, Type& value) {                                               \
    const Strings all = words(names);                                                           \
    const auto found = std::ranges::find(all, word.get<std::string>());                         \
    if (found == all.end()) throw std::runtime_error("it has the unknown word " + word.dump()); \
    value = static_cast<Type>(found - all.begin());                                             \
  }
// NOLINTEND(bugprone-macro-parentheses)

STORED(TargetSpec, tpu_name, queued_resource, instance_group, hosts, tpu_zone, fallback_zone, project, region,
       tpu_type, num_tpu_hosts, wait, node, worker)
STORED(CreateSpec, spot, runtime_version, topology, create_flag, slices)
STORED(ConnectionSpec, use_alpha, ssh_key_file, ssh_flag, internal_ip, tunnel_through_iap, connect_timeout,
       persist)
STORED(KeepSpec, setup, settle, create, delete_after, on_event, restarts, retries, deadline, linger,
       fetch_every, fetch, bucket, resume, cross_region, keeper, keeper_timeout, after)
STORED(PodAddress, names, project, places)
STORED(JobDigest, salt, steps, arguments, variables, setup, uploads, fetches)
STORED_ENUM(JobRole, "job lane point")
STORED(Job, id, name, is_named, role, sweep, address, target, create, connection, keep, home, log_dir,
       directory, launched, deadline, digest)

STORED_ENUM(Step::Kind, "command list script recipe")
STORED(Step, kind, label, text)
STORED(Composition, text, folder, steps, arguments, steps_digest, identity, family, content, old_script,
       old_content)
STORED(JobSpec, name, peers, peer_ssh, sudo, once, replace, fail_fast, upload_delete, upload_direct, timeout,
       stall_timeout, grace, fail_on)
STORED(Plan, spec, composition, needs_peers, keep_going, commit)

STORED_ENUM(
    JobEnd::Kind,
    "succeeded failed timed_out deadline worker_lost pod_lost not_reached bad_input turned_away stopped "
    "replaced deleted")
STORED_ENUM(RunEnd::Verdict, "running unclear succeeded stopped lost timed_out stalled failed")
STORED_ENUM(JobRun::Fate, "launching started set_up ended lost written_off")
STORED_ENUM(Results::Status, "pending fetched absent incomplete out_of_reach lost stopped")
STORED_ENUM(WindingUp::Task, "halt copy_logs fetch save mark linger remove")
STORED_ENUM(Ended::Tpu, "none deleted gone left left_dead handed_over unknown")
STORED(Backoff, first, most, tries)
STORED(JobEnd, kind, reason, detail, at)
STORED(RunEnd, verdict, reason, detail, ago, is_sure)
STORED(JobRun, id, attempt, is_setup, began, fate, tpu)
STORED(JobTpu, id, is_made, has_run, is_gone, place, created, acquired, doubted_since, hollow_since,
       looked_at, has_deleted_itself, is_taken)
STORED(Tally, used, pause)
STORED(Results, status, problem, fetched_at, whole_run)
STORED(Progress, job, attempt, run, tpu, restarts, retries, setup_failures, results, bucket_problem,
       has_waited, has_left_tpu, doing, doing_until, needs)
STORED(Acquiring, since, is_replacing, has_heard, place, refusals, had_stockout, asked, request_seen,
       doubted_since, condemned, owes_recall, turn, poll, round, errors)
STORED(Waiting, has_found_it)
STORED(Checking, pause, misses, halted, was_stopped, is_unobserved)
STORED(Launching, from)
STORED(Following, from, end)
STORED(Settling, end, until, is_wary, is_silent, errors)
STORED(Recovering, from, trouble, is_resumed, were_tried, has_recalled)
STORED(WindingUp, end, task, pause, failures, is_cut_short, is_halted, unsaved, linger_until, warned,
       is_removing, is_saved, has_recalled, was_left)
STORED(Ended, end, tpu, why, is_halted, has_failed_to_delete, at)

namespace {

constexpr std::array<const char*, std::variant_size_v<KeeperStage>> kStageNames = {
    "acquiring", "waiting",    "checking",   "launching", "following",
    "settling",  "recovering", "winding_up", "ended"};

template <size_t Index = 0>
KeeperStage stage_in(const json& object) {
  if constexpr (Index == std::variant_size_v<KeeperStage>) {
    throw std::runtime_error("it has no stage");
  } else {
    if (!object.contains(kStageNames[Index])) return stage_in<Index + 1>(object);
    return object.at(kStageNames[Index]).template get<std::variant_alternative_t<Index, KeeperStage>>();
  }
}

/// Unlike JSON text, CBOR takes scripts and paths that are not UTF-8.
std::string as_cbor(const json& object) {
  std::string bytes;
  json::to_cbor(object, bytes);
  return bytes;
}

template <typename Read>
auto reading(const Read& read) {
  try {
    return read();
  } catch (const json::exception& error) {
    throw std::runtime_error(error.what());
  }
}

json plan_to_json(const Plan& plan, const fs::path& folder) {
  json object = plan;
  object["variables"] = object["uploads"] = json::array();
  for (const auto& variable : plan.environment) object["variables"].push_back(variable.first);
  for (const Upload& upload : plan.uploads) {
    object["uploads"].push_back({{"source", upload.source.lexically_relative(folder).string()},
                                 {"destination", upload.destination},
                                 {"is_folder", upload.is_folder},
                                 {"names", upload.listing.names}});
  }
  return object;
}

Plan plan_from_json(const json& object, const fs::path& folder) {
  Plan plan = object.get<Plan>();
  for (const json& name : object.at("variables")) plan.environment[name.get<std::string>()] = "";
  for (const json& stored : object.at("uploads")) {
    Upload& upload = plan.uploads.emplace_back();
    upload.source = folder / stored.at("source").get<std::string>();
    take(stored, "destination", upload.destination);
    take(stored, "is_folder", upload.is_folder);
    take(stored, "names", upload.listing.names);
  }
  return plan;
}

}  // namespace

std::string encode_job(const Job& job) {
  return as_cbor(job);
}

Job decode_job(std::string_view bytes) {
  return reading([&] { return json::from_cbor(bytes).get<Job>(); });
}

std::string encode_plans(const Job& job, const fs::path& folder) {
  json object = {{"steps", plan_to_json(job.steps, folder)}};
  if (job.setup) object["setup"] = plan_to_json(*job.setup, folder);
  return as_cbor(object);
}

void decode_plans(std::string_view bytes, const fs::path& folder, Job& job) {
  reading([&] {
    const json object = json::from_cbor(bytes);
    job.steps = plan_from_json(object.at("steps"), folder);
    if (object.contains("setup")) job.setup = plan_from_json(object.at("setup"), folder);
  });
}

std::string name_of(JobEnd::Kind kind) {
  return json(kind).get<std::string>();
}

std::string encode_state(const KeeperState& state) {
  json object = state.progress;
  std::visit([&](const auto& stage) { object[kStageNames.at(state.stage.index())] = stage; }, state.stage);
  return object.dump(1, ' ', false, json::error_handler_t::replace) + "\n";
}

KeeperState decode_state(std::string_view text) {
  return reading([&] {
    const json object = json::parse(text);
    return KeeperState{object.get<Progress>(), stage_in(object)};
  });
}

}  // namespace tpu
