#pragma once

#include "tuner/commands/command.hpp"

namespace tilebook {

/// A registered command, for one that runs another.
const Command& find_command(const std::string& name);

}  // namespace tilebook
