#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tpu {

using Strings = std::vector<std::string>;

/// Every piece between separators, empty ones too.
Strings split(std::string_view text, char separator);
/// The pieces that are not empty.
Strings words(std::string_view text, std::string_view separators = " \t\r\n");
std::string join(const Strings& pieces, std::string_view separator);
void append(Strings& to, const Strings& more);
std::string_view trim(std::string_view text);
bool contains(std::string_view text, std::string_view part);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// The text before and after the first `separator`; all of it comes first if there is none.
std::pair<std::string, std::string> cut(std::string_view text, char separator);

/// Whether `text` has only ASCII letters, digits and the characters of `others`, and is not empty.
bool made_of(std::string_view text, std::string_view others);
/// Whether `text` can name a shell variable.
bool is_identifier(std::string_view text);
/// A number that is all digits.
std::optional<std::uint64_t> parse_number(std::string_view text);

/// The bytes that pairs of hex digits stand for.
std::string from_hex(std::string_view digits);

/// `; did you mean "x"?` for the candidate nearest to `word`, or nothing if none is near.
std::string suggestion(std::string_view word, const Strings& candidates);
/// "1 worker", "2 workers".
std::string counted(size_t count, std::string_view noun);
std::string format_bytes(std::uint64_t bytes);
/// The longest prefix of at most `limit` bytes that does not end inside a UTF-8 character.
std::string_view clip(std::string_view text, size_t limit);
/// `text` as a part of one line of a message: at most 60 bytes, ending in "..." if it was cut.
std::string shorten(std::string_view text);

/// An argv or envp for exec, valid for as long as `strings` is.
std::vector<char*> pointers_to(Strings& strings);
/// The value of an environment variable, empty if it is not set.
std::string environment_value(const char* name);

}  // namespace tpu
