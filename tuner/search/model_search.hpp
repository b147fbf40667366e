#pragma once

#include "tuner/search/strategy.hpp"

namespace tilebook {

/// Bayesian optimization: the hints, a few scattered variants, then those with the most expected improvement.
std::unique_ptr<Strategy> make_model_search(const SearchSetup& setup);

}  // namespace tilebook
