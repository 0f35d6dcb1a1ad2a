#include "config/requests.h"

namespace tpu {
namespace {

template <typename... Requests>
Settings taken_by_one_of(const std::tuple<Requests...>* /*requests*/, std::string_view verb,
                         const Settings& settings) {
  Settings taken;
  ((Requests::kVerb == verb ? void(taken = request_from<Requests>(settings).template as<Settings>())
                            : void()),
   ...);
  return taken;
}

}  // namespace

Settings taken_by(std::string_view verb, const Settings& settings) {
  return taken_by_one_of(static_cast<const AllRequests*>(nullptr), verb, settings);
}

}  // namespace tpu
