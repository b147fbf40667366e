// A bundle is its mark, and then for each module its size in 8 bytes and its bytes, padded to a multiple
// of 8.
#include "variants/core/program.hpp"

#include <cstring>
#include <tilebook/error.hpp>

namespace tilebook {
namespace {

constexpr std::string_view kMark = "TBBUNDLE";
constexpr std::size_t kWord = sizeof(std::uint64_t);

std::size_t padded(std::size_t size) { return (size + kWord - 1) / kWord * kWord; }

}  // namespace

std::string bundle(const std::vector<std::string>& modules) {
  if (modules.size() == 1) return modules.front();
  std::string binary(kMark);
  for (const std::string& module : modules) {
    const std::uint64_t size = module.size();
    binary.append(reinterpret_cast<const char*>(&size), kWord).append(module);
    binary.resize(padded(binary.size()));
  }
  return binary;
}

std::vector<std::string_view> modules_of(std::string_view binary) {
  if (!binary.starts_with(kMark)) return {binary};
  std::vector<std::string_view> modules;
  for (binary.remove_prefix(kMark.size()); !binary.empty();) {
    std::uint64_t size = UINT64_MAX;
    if (binary.size() % kWord == 0) std::memcpy(&size, binary.data(), kWord);
    if (size >= binary.size() || size + kWord > binary.size()) throw Error("a bundle of binaries is damaged");
    modules.push_back(binary.substr(kWord, size));
    binary.remove_prefix(kWord + padded(size));
  }
  return modules;
}

}  // namespace tilebook
