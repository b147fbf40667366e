#include "runner/model/global_memory.hpp"

#include <algorithm>
#include <utility>

#include "runner/model/fault.hpp"

namespace tilebook::model {
namespace {

constexpr std::uintptr_t kNearby = 1 << 20;

std::uintptr_t number(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

void GlobalMemory::Span::cover(Span other) {
  begin = std::min(begin, other.begin);
  end = std::max(end, other.end);
}

void GlobalMemory::add(const void* begin, std::size_t bytes) {
  allocations_.insert(first_after(number(begin)), {.whole = {number(begin), number(begin) + bytes}});
}

void GlobalMemory::remove(const void* begin) noexcept {
  std::erase_if(allocations_, [&](const Allocation& each) { return each.whole.begin == number(begin); });
}

void GlobalMemory::begin_launch() {
  for (Allocation& allocation : allocations_) allocation.before = std::exchange(allocation.now, {});
}

std::vector<GlobalMemory::Allocation>::iterator GlobalMemory::first_after(std::uintptr_t address) {
  return std::ranges::upper_bound(allocations_, address, {},
                                  [](const Allocation& each) { return each.whole.begin; });
}

bool GlobalMemory::access(const void* address, std::size_t bytes, bool write) {
  const Span span{number(address), number(address) + bytes};
  const auto after = first_after(span.begin);
  if (after == allocations_.begin() || span.end > after[-1].whole.end || span.end < span.begin)
    report_outside(span, write);
  Allocation& allocation = after[-1];
  (write ? allocation.now.written : allocation.now.read).cover(span);
  return allocation.before.written.meets(span) || (write && allocation.before.read.meets(span));
}

// An access that is close to a buffer most likely meant that one.
void GlobalMemory::report_outside(Span span, bool write) const {
  const auto distance = [&](const Allocation& each) {
    return span.begin < each.whole.begin ? each.whole.begin - span.begin
                                         : span.begin - std::min(span.begin, each.whole.end);
  };
  const std::string what =
      fmt::format("out of bounds: a {} of {} bytes", write ? "write" : "read", span.end - span.begin);
  const auto nearest = std::ranges::min_element(allocations_, {}, distance);
  if (nearest == allocations_.end() || distance(*nearest) > kNearby)
    fault("{} at {:#x}, which is in no buffer", what, span.begin);
  fault("{} at offset {} of a buffer of {} bytes", what,
        static_cast<std::intptr_t>(span.begin - nearest->whole.begin),
        nearest->whole.end - nearest->whole.begin);
}

}  // namespace tilebook::model
