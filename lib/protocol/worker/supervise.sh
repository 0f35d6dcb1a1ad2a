# shellcheck shell=bash disable=SC2154
# The process that outlives the session: it runs the script, keeps its logs and records its end.
# Given: environment, slice, worker, host_file, sudo, fail_fast, grace_ms; from start.sh, once_stamp and relays.

# What the script's bash reads before the string. It comes through a pipe, so the environment's
# values touch no argv and no file, even under sudo. The DEBUG trap sees only the string's own
# top-level commands, and records which step is running; its last word keeps $_ as it was.
prologue() {
  local observer
  # shellcheck disable=SC2016
  printf -v observer '{ printf "at %%s\\n%%.0s" "${tpu_at-$BASH_COMMAND}" "$_" >>%q || :; } 2>/dev/null' "$dir/state"
  # shellcheck disable=SC2016
  printf 'unset BASH_ENV; export HOME=%q; export PATH=$HOME/.local/bin:$PATH\n' "$HOME"
  # sudo may set other limits.
  [[ -z $sudo ]] || printf 'ulimit -Hn %s 2>/dev/null; ulimit -Sn %s 2>/dev/null\n' "$(ulimit -Hn)" "$(ulimit -Sn)"
  printf 'export TPU_CONFIG_SLICE=%s TPU_CONFIG_WORKER=%s %s || exit\n' "$slice" "$worker" "$environment"
  [[ -z $host_file ]] || printf 'export TPU_CONFIG_HOSTFILE=%q\n' "$HOME/$host_file"
  printf 'exec 8<%q </dev/null; trap %q DEBUG\n' "$dir/script" "$observer"
}

# From a descriptor, so that `pkill -f` finds neither the string nor our folder in the shell's argv;
# in a session of its own, so that `kill 0` spares the supervisor.
launch() {
  local inherited variables=(BASH_ENV=/dev/stdin "TPU_CONFIG_RUN=$run" "TPU_CONFIG_RANK=$rank")
  note script "$BASHPID"
  load
  [[ -z ${record[.stop]} ]] || exit 143
  variables+=("WINDOWID=${record[.window]}") # See processes.sh.
  exec >&3 2>&4 3>&- 4>&- 5>&- 6>&- 7>&-
  if [[ $sudo ]]; then
    # libtpu would make this folder as root, and then fail in every later run that is not.
    mkdir -m 1777 /tmp/tpu_logs 2>/dev/null
    exec setsid sudo -n env "${variables[@]}" bash --norc /dev/fd/8
  fi
  # If the login exported a name that we use too, such as "dir", it gets its own value back.
  mapfile -d '' inherited </proc/self/environ
  export "${inherited[@]}" "${variables[@]}" 2>/dev/null
  exec setsid bash --norc /dev/fd/8
}

await_sweep() {
  local deadline=$((SECONDS + ${record[.stop]#* } / 1000 + 15))
  while [[ -z ${record[.swept]} ]]; do
    ((SECONDS < deadline)) || { note survivors 1 && return; }
    sleep 0.02
    load
  done
}

# Descriptors 3 and 4 lead to the client, if there is one.
supervise() {
  local now began status how watcher
  local -A loggers
  read_clock
  began=$now
  note began "$began"
  trap - INT QUIT
  trap : PIPE
  # We never send this one. A machine that is going down does, and the script's last words are still wanted.
  trap 'note signalled 1' TERM
  # Pipes, since `> /dev/stdout` would truncate a file. tee writes the log first, so a client is never
  # ahead of it, and with /dev/null as a third output it reads on when both others have failed.
  exec 3> >(trap '' TERM; exec tee -p /dev/fd/3 /dev/null >>"$dir/out" 2>&7 4>&-) && loggers[out]=$!
  exec 4> >(trap '' TERM; exec tee -p /dev/fd/4 /dev/null >>"$dir/err" 2>&7 3>&-) && loggers[err]=$!
  exec 5> >(watch_run) && watcher=$!

  prologue | launch
  status=$?

  read_clock
  note ended "$now"
  # The script notes its step by the record's path, so if it has removed that, the last note is out of date.
  [[ -e $dir/state ]] || note at
  load
  how=${record[.stop]%% *}
  [[ -z $how ]] || await_sweep
  [[ $how || $status != 0 || -z $once_stamp || ${record[.signalled]} ]] || printf %s "$generation" >"$once_stamp"
  # Quick commands must not push out the log of a long run, or of one whose client has left.
  if ((now - began >= 10000)) || { [[ $pool == quick ]] && ! kill -0 "${relays[@]}"; }; then note job 1; fi
  record[.end]="${how:-exit} $status $((now - began))"
  note end "${record[.end]}"
  say_end >&3 2>&4 || note tee: killed
  # The other workers are about to be stopped, and what is left here would hold the TPU at the next try.
  [[ -z $fail_fast || $how || $status == 0 ]] || over_processes "${record[.script]}" sweep "$grace_ms" TERM
  exec 3>&- 4>&- 5>&-
  prune_if_due
  # Followers take our exit to mean that the logs are whole.
  outlive "${loggers[@]}" "$watcher"
}
