#pragma once

#include <functional>

#include "db/store/store.hpp"
#include "tuner/search/strategy.hpp"

namespace tilebook {

/// The variant that a measurement names, if the search may propose it.
using Locator = std::function<std::optional<Candidate>(const Measurement&)>;

/// What was fastest on the nearest shapes and on other devices, the most promising first. The shapes of
/// `shipped`, if it is not null, count as the book's own do.
std::vector<Candidate> hints_from_book(Store& book, const Workload& workload, const Locator& locate,
                                       Store* shipped = nullptr);

}  // namespace tilebook
