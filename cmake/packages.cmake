# The libraries that a full build needs, as Debian and Ubuntu name them.
set(tilebook_packages libsqlite3-dev libxxhash-dev libfmt-dev libtomlplusplus-dev nlohmann-json3-dev libbenchmark-dev
                      libboost-program-options-dev libboost-context-dev)

function(tilebook_stop_for)
  list(JOIN ARGN " " names)
  message(FATAL_ERROR "Tilebook needs packages that this machine lacks. On Debian or Ubuntu, install them with:\n"
                      "  sudo apt-get update && sudo apt-get install ${names}\n")
endfunction()
