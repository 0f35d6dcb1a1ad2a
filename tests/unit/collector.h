#pragma once

#include "protocol/transcript.h"

namespace tpu {

/// Keeps what a transcript passes on, by channel.
struct Collector : Transcript::Listener {
  void on_chunk(const Chunk& chunk) override { received[chunk.channel] += chunk.bytes; }
  void on_reply(const Reply& /*reply*/) override {}
  Strings received = Strings(2);
};

}  // namespace tpu
