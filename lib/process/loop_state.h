#pragma once

// Asio stays behind this header, which only lib/process includes.
#include <utility>  // Boost 1.74 uses std::exchange without it.

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <map>

#include "process/loop.h"

namespace tpu {

struct Loop::State {
  boost::asio::io_context io{1};
  boost::asio::signal_set signals{io};
  std::vector<std::weak_ptr<std::function<void()>>> interrupt_actions;
  std::weak_ptr<std::function<void(int)>> signal_action;
  std::map<int, std::weak_ptr<std::function<void(int)>>> children;
};

}  // namespace tpu
