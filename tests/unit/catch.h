#pragma once

// Debian 12 has Catch2 2, and newer systems have 3.
#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
inline auto Has(const std::string& text) {
  return Catch::Matchers::ContainsSubstring(text);
}
#else
#include <catch2/catch.hpp>
inline auto Has(const std::string& text) {
  return Catch::Matchers::Contains(text);
}
#endif
