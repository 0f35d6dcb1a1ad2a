#pragma once

#include "context.h"

// Each verb adds what it finds wrong to `context.problems`, throws them all before it starts anything, and
// gives the exit status.
namespace tpu {

int run_verb(Context& context);
int runs_verb(Context& context);
int attach_verb(Context& context);
int logs_verb(Context& context);
int status_verb(Context& context);
int stacks_verb(Context& context);
int stop_verb(Context& context);
int fetch_verb(Context& context);
int shell_verb(Context& context);
int create_verb(Context& context);
int delete_verb(Context& context);
int list_verb(Context& context);
int submit_verb(Context& context);
int doctor_verb(Context& context);
int recipes_verb(Context& context);
int disconnect_verb(Context& context);
int generate_verb(Context& context);

}  // namespace tpu
