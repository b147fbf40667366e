// `tuner best --top N`.
#pragma once

#include <string>

#include "db/store/store.hpp"

namespace tilebook {

/// A table, or JSON, of `winner` and the next fastest of a key's verified candidates, `count` in all. The key
/// has its layout.
std::string format_top(Store& store, const Key& key, const VariantName& winner, std::size_t count,
                       bool only_reproducible, bool json);

}  // namespace tilebook
