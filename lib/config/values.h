#pragma once

#include <string>

#include "base/text.h"

// The small languages of single settings. Each function throws BadInput for a value it cannot take.
namespace tpu {

void check_length(const std::string& name);
void check_name(const std::string& value);
void check_login(const std::string& value);
void check_project(const std::string& value);
void check_command(const std::string& value);
void check_ranges(const std::string& value);
void check_positive(const std::string& value);
void check_tpu_type(const std::string& value);
void check_topology(const std::string& value);
void check_accelerate_version(const std::string& value);
void check_variable(const std::string& value);
void check_pattern(const std::string& value);
void check_exclusion(const std::string& value);
void check_worker(const std::string& value);
void check_create_flag(const std::string& value);
void check_fetch(const std::string& value);
void check_forward(const std::string& value);

/// The slice, if one is given, and the worker of "3" or "1:3".
std::pair<std::optional<int>, int> parse_worker(const std::string& value);
/// NAME, from "NAME" or "USER@NAME".
std::string without_user(const std::string& login);
/// Whether we know the generation of a type such as "v4-16", and so its sizes. Never throws.
bool is_known_type(const std::string& type);
/// The number of workers in one slice of a type such as "v4-16".
int workers_of_type(const std::string& type);
/// The words after "pip install" for an --accelerate_version.
Strings accelerate_requirement(const std::string& version);
/// Whether a --recipe names a file rather than a built-in recipe.
bool is_recipe_path(const std::string& name);

/// SRC and DEST of an --upload; DEST is empty if none is given.
std::pair<std::string, std::string> split_upload(const std::string& value);

struct Forward {
  int local_port;
  int worker_port;
};
Forward parse_forward(const std::string& value);

}  // namespace tpu
