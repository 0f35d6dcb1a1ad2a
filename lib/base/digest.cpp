#include "base/digest.h"

#include <fmt/format.h>

#include <boost/uuid/name_generator_sha1.hpp>
#include <fstream>
#include <random>

namespace tpu {
namespace {

/// A name-based UUID is a SHA-1 of a namespace and a name; each part's result is the next namespace.
class Chain {
 public:
  void add(std::string_view part) {
    state_ = boost::uuids::name_generator_sha1(state_)(part.data(), part.size());
  }

  std::string hex() const {
    std::string text;
    for (const auto byte : state_) text += fmt::format("{:02x}", byte);
    return text;
  }

 private:
  boost::uuids::uuid state_{};
};

}  // namespace

std::string digest(const Strings& parts) {
  Chain chain;
  for (const std::string& part : parts) chain.add(part);
  return chain.hex();
}

std::string digest_file(const fs::path& path, const std::function<void()>& between_blocks) {
  std::ifstream file(path, std::ios::binary);
  std::string block(size_t{64} * 1024, '\0');
  Chain chain;
  while (file.read(block.data(), static_cast<std::streamsize>(block.size())).gcount() > 0) {
    chain.add({block.data(), static_cast<size_t>(file.gcount())});
    between_blocks();
  }
  return file.eof() ? chain.hex() : "";
}

std::string random_hex(size_t digits) {
  std::random_device source;
  std::string text;
  while (text.size() < digits) text += fmt::format("{:08x}", source());
  return text.substr(0, digits);
}

}  // namespace tpu
