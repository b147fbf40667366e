#include "runner/model/access.hpp"

#include <algorithm>

#include "runner/model/grid.hpp"
#include "runner/model/races.hpp"

namespace tilebook::model {

// Races are looked for only where barriers and fences alone order threads. PTX has many more ways.
void check_access(Thread& thread, const void* address, std::size_t bytes, AccessKind kind) {
  ThreadBlock& block = thread.block;
  Grid& grid = block.grid;
  if (const auto offset = block.shared.offset_of(address)) {
    const Range range{*offset, static_cast<std::uint32_t>(std::min<std::size_t>(bytes, UINT32_MAX))};
    if (kind.write) {
      block.shared.write(range, thread.site);
    } else {
      block.shared.read(range);
    }
    if (grid.is_amd()) block.state<SharedRaces>().access(thread, range, kind);
    return;
  }
  if (!grid.module().holds(address, bytes, kind.write)) check_global(thread, address, bytes, kind.write);
  if (grid.is_amd()) grid.state<GlobalRaces>().access(block, address, bytes, kind);
  if (kind.write) grid.note_progress();
}

void check_global(Thread& thread, const void* address, std::size_t bytes, bool write) {
  Grid& grid = thread.block.grid;
  const bool races = grid.memory().access(address, bytes, write);
  if (races && grid.call().overlap && !thread.block.cluster.follows_previous_step) {
    fault("the step {} memory that the one before it {}, without waiting for that step",
          write ? "writes" : "reads", write ? "uses" : "writes");
  }
}

}  // namespace tilebook::model
