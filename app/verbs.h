#pragma once

#include "base/errors.h"
#include "context.h"

// Each verb adds what it finds wrong to `problems`, throws them all before it starts anything, and
// gives the exit status.
namespace tpu {

int run(Context& context, Problems& problems);
int runs(Context& context, Problems& problems);
int attach(Context& context, Problems& problems);
int stop(Context& context, Problems& problems);
int fetch(Context& context, Problems& problems);
int shell(Context& context, Problems& problems);
int doctor(Context& context, Problems& problems);
int recipes(Context& context, Problems& problems);
int disconnect(Context& context, Problems& problems);
int generate(Context& context, Problems& problems);

}  // namespace tpu
