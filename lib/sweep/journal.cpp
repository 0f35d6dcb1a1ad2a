#include "sweep/journal.h"

#include <nlohmann/json.hpp>

// The names of the members below are the keys of the format, so none may change. One that has its default is
// left out, so members may be added.

namespace tpu {

using nlohmann::json;

// As a job's folder has them; see job_format.cpp.
void to_json(json& object, const JobTpu& value);
void from_json(const json& object, JobTpu& value);
void to_json(json& object, const JobRun& value);
void from_json(const json& object, JobRun& value);
void to_json(json& object, const JobEnd& value);
void from_json(const json& object, JobEnd& value);
void to_json(json& word, const JobEnd::Kind& value);
void from_json(const json& word, JobEnd::Kind& value);
void to_json(json& object, const Ended& value);
void from_json(const json& object, Ended& value);

namespace {

const Strings& words_for(PointState::Stage /*kind*/) {
  static const Strings names = words("waiting running finishing succeeded failed lost stopped");
  return names;
}

const Strings& words_for(PointState::Omen /*kind*/) {
  static const Strings names = words("none good bad");
  return names;
}

const Strings& words_for(Lane::Stage /*kind*/) {
  static const Strings names = words("shut opening ready doubtful closing");
  return names;
}

/// JSON text cannot hold bytes that are not UTF-8, and a point's value must come back exactly.
json exact_text(const std::string& text) {
  const bool is_ascii =
      std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x80U; });
  return is_ascii ? json(text) : json(std::vector<unsigned char>(text.begin(), text.end()));
}

struct MemberWriter {
  json& object;

  template <typename Value>
  void operator()(const char* key, const Value& value, const Value& usual) const {
    if constexpr (requires { words_for(value); }) {
      if (value != usual) object[key] = words_for(value).at(static_cast<size_t>(value));
    } else if constexpr (std::is_same_v<Value, JobTpu> || std::is_same_v<Value, JobRun>) {
      if (json(value) != json(usual)) object[key] = value;
    } else if (value != usual) {
      object[key] = value;
    }
  }
  template <typename Value>
  void operator()(const char* key, const std::optional<Value>& value,
                  const std::optional<Value>& /*usual*/) const {
    if (value) object[key] = *value;
  }
};

struct MemberReader {
  const json& object;

  template <typename Value>
  void operator()(const char* key, Value& value, const Value& /*usual*/) const {
    const auto found = object.find(key);
    if (found == object.end()) return;
    if constexpr (requires { words_for(value); }) {
      const Strings& names = words_for(value);
      const auto name = std::ranges::find(names, found->template get<std::string>());
      if (name == names.end()) throw std::runtime_error("it has the unknown word " + found->dump());
      value = static_cast<Value>(name - names.begin());
    } else {
      found->get_to(value);
    }
  }
  template <typename Value>
  void operator()(const char* key, std::optional<Value>& value, const std::optional<Value>& /*usual*/) const {
    if (object.contains(key)) value = object.at(key).get<Value>();
  }
};

#define VISIT_MEMBER(member) visit(#member, value.member, usual.member);
#define VISIT_MEMBERS(...) NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(VISIT_MEMBER, __VA_ARGS__))

void visit_point(auto& value, const auto& visit) {
  static const PointState usual;
  VISIT_MEMBERS(name, stage, omen, is_wanted, round, restarts, retries, task, lane, is_held, is_stopping,
                runs_again, is_forgiven, run, not_before, reason, last_line)
}

void visit_lane(auto& value, const auto& visit) {
  static const Lane usual;
  VISIT_MEMBERS(name, stage, is_wanted, task, is_cancelled, is_stalled, has_opened, since, point,
                false_starts, was_left, tpu, stray, stray_point, has_failure, unsaved, problem, closed)
}

void visit_progress(auto& value, const auto& visit) {
  static const SweepProgress usual;
  VISIT_MEMBERS(last_task, has_success, first, end, by_hand)
}

json point_to_json(const SweepState& state, int index) {
  const PointState& point = state.points.at(index);
  json object = {{"index", index}};
  visit_point(point, MemberWriter{object});
  for (const auto& [name, value] : point.values) object["values"][name] = exact_text(value);
  for (const PointState::Attempt& attempt : point.attempts)
    object["attempts"].push_back(json::array({attempt.lane, attempt.run}));
  if (point.elapsed != Duration::zero()) object["elapsed"] = point.elapsed.count();
  return object;
}

PointState point_from_json(const json& object) {
  PointState point;
  visit_point(point, MemberReader{object});
  for (const auto& [name, value] : object.at("values").get_ref<const json::object_t&>()) {
    const auto bytes =
        value.is_array() ? value.get<std::vector<unsigned char>>() : std::vector<unsigned char>();
    point.values[name] =
        value.is_array() ? std::string(bytes.begin(), bytes.end()) : value.get<std::string>();
  }
  if (const auto attempts = object.find("attempts"); attempts != object.end()) {
    for (const json& attempt : *attempts) point.attempts.push_back({attempt.at(0), attempt.at(1)});
  }
  point.elapsed = Duration(object.value("elapsed", std::int64_t{0}));
  return point;
}

std::string journal_line(const json& object) {
  return object.dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
}

template <typename Item>
void put_at(std::vector<Item>& items, const json& object, Item item) {
  const size_t index = object.at("index");
  if (index == items.size()) items.emplace_back();
  items.at(index) = std::move(item);
}

void apply_line(const json& line, SweepState& state) {
  if (line.value("format", 0) > kSweepFormat)
    throw BadInput("a later tpu-config wrote this sweep; upgrade this one");
  if (line.contains("sweep")) {
    SweepProgress progress;
    visit_progress(progress, MemberReader{line.at("sweep")});
    static_cast<SweepProgress&>(state) = progress;
  }
  static const json none = json::array();
  for (const json& object : line.contains("points") ? line.at("points") : none)
    put_at(state.points, object, point_from_json(object));
  for (const json& object : line.contains("lanes") ? line.at("lanes") : none) {
    Lane lane;
    visit_lane(lane, MemberReader{object});
    put_at(state.lanes, object, std::move(lane));
  }
}

void check_indexes(const SweepState& state) {
  const auto require = [](int index, const auto& items, bool may_be_none) {
    if (index < (may_be_none ? kNone : 0) || index >= std::ssize(items))
      throw std::runtime_error("it names a point or a TPU that it does not have");
  };
  for (const int index : state.first) require(index, state.points, false);
  for (const Lane& lane : state.lanes) {
    for (const int index : {lane.point, lane.stray_point}) require(index, state.points, true);
  }
  for (const PointState& point : state.points) {
    require(point.lane, state.lanes, !point.has_task() && !point.is_held);
    for (const PointState::Attempt& attempt : point.attempts) require(attempt.lane, state.lanes, false);
  }
  if (state.lanes.empty()) throw std::runtime_error("it is empty");
}

}  // namespace

std::string encode_step(const SweepState& state, const SweepStep& step) {
  json line = {{"sweep", json::object()}};
  visit_progress(state, MemberWriter{line["sweep"]});
  for (const int index : step.points) line["points"].push_back(point_to_json(state, index));
  for (const int index : step.lanes) {
    json object = {{"index", index}};
    visit_lane(state.lanes.at(index), MemberWriter{object});
    line["lanes"].push_back(std::move(object));
  }
  return journal_line(line);
}

std::string encode_journal(const SweepState& state) {
  std::string text = journal_line({{"format", kSweepFormat}});
  for (int i = 0; i < std::ssize(state.points); ++i)
    text += journal_line({{"points", json::array({point_to_json(state, i)})}});
  SweepStep rest;
  for (int i = 0; i < std::ssize(state.lanes); ++i) rest.lanes.insert(i);
  return text + encode_step(state, rest);
}

SweepState decode_journal(std::string_view text) {
  SweepState state;
  try {
    for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1))
      apply_line(json::parse(text.data(), text.data() + end), state);
  } catch (const json::exception& error) {
    throw std::runtime_error(error.what());
  } catch (const std::out_of_range&) {
    throw std::runtime_error("a line is missing");
  }
  check_indexes(state);
  return state;
}

std::string name_of(PointState::Stage stage) {
  return words_for(stage).at(static_cast<size_t>(stage));
}

}  // namespace tpu
