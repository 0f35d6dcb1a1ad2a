#include "vertex/machine.h"

#include <fmt/format.h>

#include <map>

#include "base/errors.h"
#include "config/values.h"

namespace tpu {

VertexMachine vertex_machine(const std::string& tpu_type) {
  const std::map<std::string, std::string> topologies = {{"1", "1x1"},    {"4", "2x2"},    {"8", "2x4"},
                                                         {"16", "4x4"},   {"32", "4x8"},   {"64", "8x8"},
                                                         {"128", "8x16"}, {"256", "16x16"}};
  const std::map<std::string, Strings> cores = {{"v2", words("8 32 128 256 512")},
                                                {"v3", words("8 32 64 128 256 512 1024 2048")}};
  // These are named for their cores, of which a chip has two.
  const std::map<std::string, std::string> tpu7x_topologies = {
      {"8", "2x2x1"},   {"16", "2x2x2"},  {"32", "2x2x4"},   {"64", "2x4x4"},   {"128", "4x4x4"},
      {"256", "4x4x8"}, {"512", "4x8x8"}, {"1024", "8x8x8"}, {"2048", "8x8x16"}};
  const auto [family, size] = cut(tpu_type, '-');
  if (cores.contains(family) && std::ranges::count(cores.at(family), size) != 0) {
    return {.type = "cloud-tpu",
            .accelerator = family == "v2" ? "TPU_V2" : "TPU_V3",
            .cores = std::stoi(size),
            .hosts = workers_of_type(tpu_type)};
  }
  if ((family == "v5e" || family == "v5litepod" || family == "v6e") && topologies.contains(size)) {
    const int hosts = workers_of_type(tpu_type);
    return {.type = fmt::format("{}-{}t", family == "v6e" ? "ct6e-standard" : "ct5lp-hightpu",
                                std::stoi(size) / hosts),
            .topology = topologies.at(size),
            .hosts = hosts};
  }
  if (family == "tpu7x" && tpu7x_topologies.contains(size))
    return {.type = "tpu7x-standard-4t",
            .topology = tpu7x_topologies.at(size),
            .hosts = workers_of_type(tpu_type)};
  throw BadInput(fmt::format(
      "Vertex AI does not offer {}; it has v2-{{{}}}, v3-{{{}}}, v5e- or v6e-{{1,4,8,16,32,64,128,256}}, "
      "and tpu7x-{{8,16,32,64,128,256,512,1024,2048}}",
      tpu_type, join(cores.at("v2"), ","), join(cores.at("v3"), ",")));
}

}  // namespace tpu
