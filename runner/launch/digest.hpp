#pragma once

#include <string>
#include <tilebook/lookup.hpp>

namespace tilebook::detail {

/// A hash that is the same in every process. Tables that share it compute the same from the same tensors.
std::string digest(const Table& table);

}  // namespace tilebook::detail
