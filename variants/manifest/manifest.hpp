#pragma once

#include <filesystem>
#include <functional>

#include "variants/manifest/family.hpp"

namespace tilebook {

Op read_op(const std::filesystem::path& file);

/// `find_op` gives the op of a name, or throws.
Family read_family(const std::filesystem::path& file,
                   const std::function<const Op&(std::string_view)>& find_op);

}  // namespace tilebook
