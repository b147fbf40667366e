#include "variants/hash.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <vector>

namespace tilebook {

std::string hash_of(std::initializer_list<std::string_view> pieces) {
  std::vector<XXH128_canonical_t> parts;
  for (const std::string_view piece : pieces) {
    XXH128_canonicalFromHash(&parts.emplace_back(), XXH3_128bits(piece.data(), piece.size()));
  }
  const XXH128_hash_t hash = XXH3_128bits(parts.data(), parts.size() * sizeof(XXH128_canonical_t));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace tilebook
