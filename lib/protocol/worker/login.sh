# shellcheck shell=bash disable=SC2154
# A kept connection has the groups, limits and variables of the moment when it logged in.
# Given: fresh_login, which says that the client has just logged in anew for this reason.

# Sets $changed, in Unix milliseconds. It is kept in a file, so that most sessions need no process for it.
find_last_change() {
  local files=(/etc/{group,passwd,environment,default/locale} /etc/security/limits.{conf,d,d/*}) file
  local memo=${bases[0]}/logins
  is_ours "${bases[0]}" && read -r changed <"$memo" || memo=
  for file in "${files[@]}"; do [[ ! -e $file || $memo -nt $file ]] || memo=; done
  [[ -z $memo ]] || return 0
  changed=0
  for file in $(stat -Lc %.3Y "${files[@]}"); do
    file=${file//[.,]/}
    ((10#$file < changed)) || changed=$((10#$file))
  done
  ! is_ours "${bases[0]}" || echo "$changed" >"${bases[0]}/logins"
} 2>/dev/null

refuse_stale_login() {
  local changed uptime sshd now _
  [[ -z $fresh_login ]] && read -r uptime _ </proc/uptime && read -r sshd <"/proc/$PPID/stat" || return 0
  read_clock
  find_last_change
  # shellcheck disable=SC2086
  set -- ${sshd##*) }
  # Both count hundredths of a second since the boot, so two more are allowed for.
  ((changed <= now && changed > now - (10#${uptime/./} - ${20} + 2) * 10)) || return 0
  reply relogin
  exit
} 2>/dev/null
