#pragma once

#include <string>

namespace tpu {

/// A TPU type in Vertex AI's terms. It has an accelerator and its cores, or else a topology.
struct VertexMachine {
  std::string type;
  std::string accelerator;
  int cores = 0;
  std::string topology;
  int hosts = 1;
};

/// Throws BadInput for a type that Vertex AI does not offer for custom jobs.
VertexMachine vertex_machine(const std::string& tpu_type);

}  // namespace tpu
