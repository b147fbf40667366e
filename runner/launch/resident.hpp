// Devices and programs that stay for the life of the process, because a captured graph may use them at any
// time.
#pragma once

#include "db/lookup/snapshot.hpp"
#include "runner/launch/program.hpp"

namespace tilebook::detail {

/// An empty id is the first GPU, or else the CPU.
Device& resident_device(std::string_view id);

/// Loads a program once for each device, after checking it against its hash. On the CPU it uses at most
/// `threads`, the number that it was tuned with, since its workspace may have a part for each.
const Program& resident_program(Device& device, const ProgramRow& row, std::int64_t threads);

}  // namespace tilebook::detail
