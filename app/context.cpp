#include "context.h"

#include <cstdlib>

#include "exit_status.h"

namespace tpu {

void Context::flush() {
  console.set_status("");
  const Loop::Pending impatient = loop.on_interrupt([] { std::exit(kInterrupted); });
  while (!writer.wait_until_idle(std::chrono::milliseconds(50))) loop.sleep(Duration(1));
}

}  // namespace tpu
