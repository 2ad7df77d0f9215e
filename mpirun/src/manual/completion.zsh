#compdef ferry mpirun mpiexec
# Zsh completion for Ferry, as printed by "ferry completion zsh".

local -a ferry_options=(@OPTIONS@)
local -a ferry_commands=(@COMMANDS@)
if [[ $service == ferry && $CURRENT == 2 ]]; then
  _describe command ferry_commands
elif [[ $PREFIX == -* && ($service != ferry || $words[2] == mpi(run|exec)) ]]; then
  _describe option ferry_options
else
  _files
fi
