#pragma once

#include <string>
#include <vector>

#include "db/store.hpp"

namespace tilebook {

struct Summary {
  std::string text;
  bool complete = true;  // every shape has a winner
};

/// The table, or the JSON, that closes a sweep: a row for each shape's winner in each layout, or in just
/// `layout`.
Summary summarize_sweep(Store& store, const std::vector<Subject>& subjects, const std::string& layout,
                        bool json);

}  // namespace tilebook
