#include "history/group_note.h"

#include <nlohmann/json.hpp>

#include "base/digest.h"

namespace tpu {
namespace {

constexpr const char* kGroupNoteName = "group.json";

}  // namespace

GroupNote read_group_note(const History& history) {
  try {
    const auto note = nlohmann::json::parse(read_or_empty(history.locate(kGroupNoteName)));
    return {note.at("size"), note.at("asked"), note.at("members")};
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

void write_group_note(const History& history, const GroupNote& note) {
  const nlohmann::json fields = {{"size", note.size}, {"asked", note.asked}, {"members", note.members}};
  write_file(history.folder() / kGroupNoteName, fields.dump());
}

std::string digest_members(Strings names) {
  std::ranges::sort(names);
  return digest(names);
}

}  // namespace tpu
