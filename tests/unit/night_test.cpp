#include "night/night.h"

#include <cstdio>

#include "catch.h"

namespace tpu::night {
namespace {

/// With fewer, a rare fault or end may not come up.
constexpr std::uint64_t kUsualNights = 10'000;

std::optional<std::uint64_t> number_in(const char* variable) {
  const std::string value = environment_value(variable);
  if (value.empty()) return std::nullopt;
  INFO(variable << " must be a number, and is " << value);
  REQUIRE(parse_number(value));
  return parse_number(value);
}

TEST_CASE("no simulated night breaks a rule", "[nights]") {
  if (const auto seed = number_in("TPU_CONFIG_NIGHT_SEED")) {
    const Outcome outcome = simulate(*seed, /*tells_story=*/true);
    std::fputs(outcome.story.c_str(), stdout);
    CHECK(outcome.breach.empty());
    return;
  }
  const std::uint64_t nights = number_in("TPU_CONFIG_NIGHTS").value_or(kUsualNights);
  std::set<std::string> occurred;
  for (std::uint64_t seed = 0; seed < nights; ++seed) {
    Outcome outcome = simulate(seed);
    if (!outcome.breach.empty()) {
      std::fputs(simulate(seed, /*tells_story=*/true).story.c_str(), stdout);
      FAIL(outcome.breach << "\nto replay it: TPU_CONFIG_NIGHT_SEED=" << seed);
    }
    occurred.merge(outcome.occurred);
  }
  CHECK_FALSE(occurred.empty());
  if (nights < kUsualNights) return;
  for (const std::string& name : all_that_can_occur()) {
    INFO("no night had: " << name);
    CHECK(occurred.contains(name));
  }
}

TEST_CASE("a seed always gives the same night", "[nights]") {
  const Outcome told = simulate(1, /*tells_story=*/true);
  CHECK_THAT(told.story, Has("Started"));
  CHECK(simulate(1, /*tells_story=*/true).story == told.story);
  CHECK(simulate(1).occurred == told.occurred);
}

}  // namespace
}  // namespace tpu::night
