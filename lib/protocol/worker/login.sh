# shellcheck shell=bash disable=SC2154
# A kept connection has the groups, limits and variables of the moment when it logged in.
# Needs: record.sh; the field fresh_login, which says that the client has just logged in anew for this reason.
# Gives: refuse_stale_login.

# Sets $changed from the note of an earlier session. Fails if one of the given files is newer than that.
recall_last_change() {
  local memo=${bases[0]}/logins file
  is_ours "${bases[0]}" || return
  read -r changed <"$memo" || return
  for file in "$@"; do
    if [[ -e $file && ! $memo -nt $file ]]; then
      return 1
    fi
  done
}

# Sets $changed, in Unix milliseconds. It is kept in a file, so that most sessions need no process for it.
find_last_change() {
  local files=(/etc/{group,passwd,environment,default/locale} /etc/security/limits.{conf,d,d/*}) written
  if recall_last_change "${files[@]}"; then
    return
  fi
  changed=0
  for written in $(stat -Lc %.3Y "${files[@]}"); do
    written=$((10#${written//[.,]/}))
    changed=$((written > changed ? written : changed))
  done
  if is_ours "${bases[0]}"; then
    echo "$changed" >"${bases[0]}/logins"
  fi
} 2>/dev/null

refuse_stale_login() {
  local changed uptime sshd_stat login_age now _
  [[ -z $fresh_login ]] || return 0
  read -r uptime _ </proc/uptime || return 0
  read -r sshd_stat <"/proc/$PPID/stat" || return 0
  read_clock
  find_last_change
  # shellcheck disable=SC2086
  set -- ${sshd_stat##*) }
  # The uptime and sshd's start both count hundredths of a second since the boot, so two more are allowed for.
  login_age=$(((10#${uptime/./} - ${20} + 2) * 10))
  if ((changed <= now && changed > now - login_age)); then
    reply relogin
    exit
  fi
} 2>/dev/null
