#pragma once

#include "keeper/store/job.h"

// The files of a job's folder as bytes. docs/history.md has the format. What reads throws std::runtime_error.

namespace tpu {

constexpr int kJobFormat = 1;

/// All but the plans, which can be large and which only a keeper needs.
std::string encode_job(const Job& job);
Job decode_job(std::string_view bytes);

/// With the names of the variables, and not their values. The uploads' paths start at `folder`.
std::string encode_plans(const Job& job, const fs::path& folder);
void decode_plans(std::string_view bytes, const fs::path& folder, Job& job);

/// The stored word, which JSON output uses too.
std::string name_of(JobEnd::Kind kind);

std::string encode_state(const KeeperState& state);
KeeperState decode_state(std::string_view text);

}  // namespace tpu
