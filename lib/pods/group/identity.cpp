#include "pods/group/identity.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "base/errors.h"
#include "pods/group/ranks.h"
#include "process/descriptor.h"
#include "protocol/requests.h"
#include "run/pod_run.h"
#include "ssh/transport.h"

namespace tpu {
namespace {

/// The workers have no ranks yet, so nothing about them can be shown.
class UnrankedListener : public RunListener {
  void on_notice(const std::string& /*line*/) override {}
  void on_detail(const std::string& /*line*/) override {}
  void on_waiting(const std::string& /*text*/) override {}
  void on_output(size_t /*index*/, const Chunk& /*chunk*/) override {}
  void on_transferred(const std::vector<Result>& /*workers*/, std::string_view /*verb*/) override {}
  void on_finished(size_t /*index*/, const Result& /*result*/) override {}
  void on_progress(const std::vector<Activity>& /*workers*/, Clock::duration /*elapsed*/) override {}
  bool congested() const override { return false; }
  bool reader_left() const override { return false; }
};

}  // namespace

void ask_identities(Gcloud& gcloud, const ConnectionSpec& connection, const Pod& pod, std::vector<Vm>& vms,
                    bool needs_all) {
  gcloud.narrator().on_waiting("asking the VMs which workers they are");
  raise_open_file_limit();
  Workers everyone;
  for (const Route& route : pod.routes) everyone.push_back(route.id);
  const Task task{.token = random_hex(24),
                  .request = errand_request(worker_code({"identity.sh"}, "print_identity")),
                  .connect_timeout = connection.connect_timeout};
  UnrankedListener listener;
  const auto transport = ssh_transport(gcloud.loop(), pod, connection.persist);
  const PodResult answers = run_on_pod(gcloud.loop(), *transport, everyone, task, {}, listener);
  if (answers.end == PodResult::End::interrupted) throw Interrupted();
  for (const Result& answer : answers.workers) {
    Vm& vm = vms[static_cast<size_t>(answer.id.rank)];
    if (answer.status() != Status::ok && (needs_all || answers.successes().empty())) {
      throw std::runtime_error(fmt::format("{} could not be asked which worker it is: {}{}{}", vm.name,
                                           answer.trouble.cause, answer.trouble.remedy.empty() ? "" : "\n",
                                           answer.trouble.remedy));
    }
    Metadata told = parse_identity(answer.answer);
    if (const std::string id = value_in(told, "id"); !id.empty() && id != vm.id) {
      throw std::runtime_error(
          fmt::format("another machine answers at the address of {}, so nothing was run\n{}", vm.name,
                      pod.access.if_unreachable));
    }
    vm.metadata.merge(told);
  }
}

}  // namespace tpu
