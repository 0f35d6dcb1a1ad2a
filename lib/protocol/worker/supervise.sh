# shellcheck shell=bash disable=SC2154,SC2034
# The process that outlives the session: it runs the script, keeps its logs and records its end.
# Given: environment, slice, worker, host_file, sudo, fail_fast, grace_ms, input, terminal ("ROWS COLUMNS"),
# terminal_rank, terminal_type; from start.sh, once_stamp and relays.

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
  if [[ $terminal ]]; then
    printf 'exec </dev/tty; stty rows %s cols %s; export TERM=%q\n' "${terminal% *}" "${terminal#* }" "$terminal_type"
  elif [[ $input ]]; then
    printf 'exec <%q || exit; echo listening 1 >>%q\n' "$dir/input" "$dir/state"
  else
    echo 'exec </dev/null'
  fi
  printf 'exec 8<%q; trap %q DEBUG\n' "$dir/script" "$observer"
}

# From a descriptor, so that `pkill -f` finds neither the string nor our folder in the shell's argv;
# in a session of its own, so that `kill 0` spares the supervisor.
launch() {
  local inherited variables=(BASH_ENV=/dev/stdin "TPU_CONFIG_RUN=$run" "TPU_CONFIG_RANK=$rank")
  note script "$BASHPID"
  load
  [[ -z ${record[.stop]} ]] || exit 143
  variables+=("WINDOWID=${record[.window]}") # See processes.sh.
  [[ -z $terminal ]] || { exec 9<&0 <"$dir/input" && note listening 1; } || exit
  exec >&3 2>&4 3>&- 4>&- 5>&- 6>&- 7>&-
  # script, of util-linux, makes the terminal. The prologue waits on descriptor 9 for the bash inside.
  [[ -z $terminal ]] ||
    set -- env -u BASH_ENV SHELL="$BASH" script -qefc "SHELL=${SHELL@Q} ${variables[0]} exec bash --norc /dev/fd/8 <&9 9<&-" /dev/null
  (($#)) || set -- bash --norc /dev/fd/8
  if [[ $sudo ]]; then
    # libtpu would make this folder as root, and then fail in every later run that is not.
    mkdir -m 1777 /tmp/tpu_logs 2>/dev/null
    exec setsid sudo -n env "${variables[@]}" bash --norc /dev/fd/8
  fi
  # If the login exported a name that we use too, such as "dir", it gets its own value back.
  mapfile -d '' inherited </proc/self/environ
  export "${inherited[@]}" "${variables[@]}" 2>/dev/null
  # With it, bash would not read the prologue.
  unset POSIXLY_CORRECT
  unset LC_EARLY_REQUEST
  exec setsid "$@"
}

await_sweep() {
  local deadline=$((SECONDS + ${record[.stop]#* } / 1000 + 15))
  while [[ -z ${record[.swept]} ]]; do
    ((SECONDS < deadline)) || { note survivors 1 && return; }
    sleep 0.02
    load
  done
}

has_scanned() { load && [[ ${record[.matched]} || (${record[.scanned_out]} && ${record[.scanned_err]}) ]]; }

# Descriptors 3 and 4 lead to the client, if there is one.
supervise() {
  local now began status how watcher supervisor_pid=$BASHPID
  local -A loggers
  read_clock
  began=$now
  note began "$began"
  # Only one worker gets the terminal, and the others no input.
  [[ -z $terminal || $terminal_rank == "$rank" ]] || terminal='' input=''
  [[ -z $input ]] || mkfifo -m 600 "$dir/input"
  trap - INT QUIT
  trap : PIPE
  # We never send this one. A machine that is going down does, and the script's last words are still wanted.
  trap 'note signalled 1' TERM
  # Pipes, since `> /dev/stdout` would truncate a file.
  exec 3> >(exec 4>&-; become_logger out /dev/fd/3) && loggers[out]=$!
  exec 4> >(exec 3>&-; become_logger err /dev/fd/4) && loggers[err]=$!
  exec 5> >(watch_run) && watcher=$!

  prologue | launch
  status=$?

  read_clock
  note ended "$now"
  # The script notes its step by the record's path, so if it has removed that, the last note is out of date.
  [[ -e $dir/state ]] || note at
  # A script may print the fatal line and exit 0 before it has been read.
  [[ -z $fail_on ]] || { say sync >&3 2>&4; await has_scanned; }
  load
  how=${record[.stop]%% *}
  [[ -z $how ]] || await_sweep
  [[ -z ${record[.matched]} || (-z $how && $status != 0) ]] || how=matched
  [[ $how || $status != 0 || -z $once_stamp || ${record[.signalled]} ]] || printf %s "$generation" >"$once_stamp"
  # Quick commands must not push out the log of a long run, or of one whose client has left.
  if ((now - began >= 10000)) || { [[ $pool == quick ]] && ! kill -0 "${relays[@]}"; }; then note job 1; fi
  record[.end]="${how:-exit} $status $((now - began))"
  note end "${record[.end]}"
  say_end >&3 2>&4 || note tee: killed
  # The other workers are about to be stopped, and what is left here would hold the TPU at the next try.
  [[ -z $fail_fast || ${record[.stop]} || $how$status == 0 ]] || over_processes "${record[.script]}" sweep "$grace_ms" TERM
  exec 3>&- 4>&- 5>&-
  prune_if_due
  # Followers take our exit to mean that the logs are whole.
  outlive "${loggers[@]}" "$watcher"
}
