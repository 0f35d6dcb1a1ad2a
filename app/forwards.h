#pragma once

#include "context.h"
#include "job/fleet.h"

namespace tpu {

/// The ports of --forward, open to the one chosen worker for as long as this lives. A forward belongs to the
/// master, which outlives us, so it must be taken down again.
class Forwards {
 public:
  explicit Forwards(Fleet& fleet) : fleet_(fleet) {}
  Forwards(const Forwards&) = delete;
  ~Forwards();

  /// Says where each leads. Throws BadInput if a port is in use.
  void open(Context& context, const Strings& ports);

 private:
  bool order(const std::string& what, const std::string& spec) const;

  Fleet& fleet_;
  Strings open_;
};

}  // namespace tpu
