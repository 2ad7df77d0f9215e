# Bash completion for Ferry, as printed by "ferry completion bash".

_ferry() {
  local options=(@OPTIONS@)
  local commands=(@COMMANDS@)
  local words=() tool=${1##*/}
  if [[ $tool == ferry && $COMP_CWORD == 1 ]]; then
    words=("${commands[@]}")
  elif [[ $2 == -* && ($tool != ferry || ${COMP_WORDS[1]} =~ ^mpi(run|exec)$) ]]; then
    words=("${options[@]}")
  fi
  mapfile -t COMPREPLY < <(compgen -W "${words[*]}" -- "$2")
}
complete -o default -F _ferry ferry mpirun mpiexec
