#pragma once

#include <filesystem>
#include <functional>

#include "variants/manifest/family.hpp"

namespace tilebook {

/// `traits` are as `--trait` takes them, joined by commas. Those left out have their defaults.
Op read_op(const std::filesystem::path& file, std::string_view traits = {});

/// Calls `add` for each `[family.NAME]` table of a family.toml, and for the file itself if it has a `name` or
/// no such table. `find_op` gives the op of a name. Either may throw, and the error then gets its place in
/// the file.
void read_families(const std::filesystem::path& file,
                   const std::function<const Op&(std::string_view)>& find_op,
                   const std::function<void(const Family&)>& add);

}  // namespace tilebook
