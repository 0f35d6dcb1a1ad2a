#pragma once

#include <set>

#include "gcloud/client.h"
#include "pods/tpu/state.h"

namespace tpu {

/// Of a TPU or a queued resource, in its zone and the fallback zones.
class TpuLifecycle : public Lifecycle {
 public:
  /// Each look moves `tpu` to the zone where it is.
  TpuLifecycle(Gcloud& gcloud, TpuAddress& tpu, const CreateSpec& spec);

  PodState observe() override;
  Strings places() const override { return zones_; }
  std::string wanted() const override { return tpu_.target.tpu_type; }
  std::optional<Refusal> create(size_t place, Duration expiry) override;
  std::optional<Refusal> remove() override;
  void check_creatable(Problems& problems) const override;
  std::vector<Strings> look_commands(size_t place) const override { return {look_command(place)}; }
  Strings create_command(size_t place, Duration expiry) const override;
  Strings remove_command(size_t place) const override;

  TpuAddress in(size_t place) const;
  /// Whether a look has found it ready within the last moments, so that its zone is known.
  bool has_just_seen_it() const { return Clock::now() - seen_ready_ < std::chrono::seconds(3); }

 private:
  Strings look_command(size_t place) const;
  PodState state_in(size_t place, const Captured& answer);
  PodState look();
  std::optional<Refusal> remove_from(const PodState& state);
  Captured ask(const Strings& argv);

  Gcloud& gcloud_;
  TpuAddress& tpu_;
  const CreateSpec& spec_;
  Strings zones_;
  Time seen_ready_;
  std::vector<PodState> states_;  ///< Of the last look, by place.
  std::set<size_t> forbidden_;    ///< The places that will never give this type.
};

}  // namespace tpu
