// The headers of a checkpoint's .safetensors files.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "variants/core/shape.hpp"

namespace tilebook {

struct StoredTensor {
  std::string dtype;  // as the file names it: U8, BF16, F8_E4M3
  Shape shape;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// Whether this is a folder or a .safetensors file.
bool is_checkpoint(const std::filesystem::path& path);

/// Reads no tensor's values. In a folder, model.safetensors.index.json says which files count, and without it
/// all do.
StoredTensors read_tensor_headers(const std::filesystem::path& path);

}  // namespace tilebook
