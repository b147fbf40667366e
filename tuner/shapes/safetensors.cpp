#include "tuner/shapes/safetensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <tilebook/error.hpp>

#include "tuner/text/json.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kLongestHeader = 100'000'000;  // the format's own limit
constexpr std::size_t kLargestIndexMib = 128;

bool is_text(const Json& value) { return value.is_string(); }

// A file is the header's length in 8 bytes, the header as JSON, and the values.
StoredTensors read_header(const fs::path& path) {
  const auto fault = [&](const std::string& cause) { return Error(path.string() + ": " + cause); };
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  if (error) throw fault(error.message());
  std::ifstream file(path, std::ios::binary);
  if (!file) throw fault(std::strerror(errno));
  std::uint64_t length = 0;
  if (!file.read(reinterpret_cast<char*>(&length), sizeof length)) throw fault("it is cut short");
  if (length > kLongestHeader)
    throw fault("it is not a safetensors file; if it is a Git LFS pointer, run `git lfs pull`");
  if (length > size - sizeof length) throw fault("it is cut short, within its header");
  std::string text(length, '\0');
  file.read(text.data(), static_cast<std::streamsize>(length));

  StoredTensors tensors;
  std::uint64_t end = 0;
  const Json header = parse_json(TextFile(path.string(), text));
  if (!header.is_object()) throw fault("its header is not a JSON object");
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    try {
      tensors[name] = {entry.at("dtype").get<std::string>(), entry.at("shape").get<Shape>()};
      end = std::max(end, entry.at("data_offsets").at(1).get<std::uint64_t>());
    } catch (const Json::exception&) {
      throw fault(fmt::format("its header lacks the dtype, shape or data_offsets of {}", quote(name)));
    }
  }
  if (const std::uint64_t values = size - sizeof length - length; end > values)
    throw fault(fmt::format("it is cut short by {} bytes", end - values));
  return tensors;
}

StoredTensors read_indexed(const fs::path& index) {
  const TextFile file = TextFile::read(index, kLargestIndexMib);
  const Json whole = parse_json(file);
  const auto map = whole.find("weight_map");
  if (map == whole.end() || !map->is_object() || !std::all_of(map->begin(), map->end(), &is_text))
    file.fail(0, "it needs a 'weight_map' from each tensor's name to its file");
  std::map<std::string, StoredTensors> files;
  StoredTensors tensors;
  for (const auto& [name, value] : map->items()) {
    const fs::path shard = value.get<std::string>();
    if (shard.is_absolute() || std::find(shard.begin(), shard.end(), "..") != shard.end())
      file.fail(0, fmt::format("it names {}, which is outside its folder", quote(shard.string())));
    const fs::path path = index.parent_path() / shard;
    const auto [place, added] = files.try_emplace(shard);
    if (added) place->second = read_header(path);
    if (!tensors.insert(place->second.extract(name)).inserted)
      throw Error(fmt::format("{} lacks {}, which the index places there", path.string(), quote(name)));
  }
  return tensors;
}

}  // namespace

bool is_checkpoint(const fs::path& path) {
  std::error_code missing;
  return fs::is_directory(path, missing) || path.extension() == ".safetensors";
}

StoredTensors read_tensor_headers(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return read_header(path);
  if (const fs::path index = path / "model.safetensors.index.json"; fs::exists(index, error))
    return read_indexed(index);
  std::set<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(path, error)) {
    // macOS leaves a hidden file of attributes beside each one that it copies.
    if (file.extension() == ".safetensors" && !file.filename().string().starts_with('.')) files.insert(file);
  }
  if (error) throw Error(path.string() + ": " + error.message());
  if (files.empty())
    throw Error(path.string() + " has no .safetensors file; for sizes from its config.json, name that file");
  StoredTensors tensors;
  for (const fs::path& file : files) {
    StoredTensors own = read_header(file);
    tensors.merge(own);
    if (!own.empty())
      throw Error(fmt::format("{} is in both {} and another file", quote(own.begin()->first), file.string()));
  }
  return tensors;
}

}  // namespace tilebook
