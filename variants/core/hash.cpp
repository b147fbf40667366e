#include "variants/core/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <vector>

namespace tilebook {

std::string hash_of(std::initializer_list<std::string_view> pieces) {
  std::vector<XXH128_canonical_t> parts;
  for (const std::string_view piece : pieces) {
    XXH128_canonicalFromHash(&parts.emplace_back(), XXH3_128bits(piece.data(), piece.size()));
  }
  const XXH128_hash_t hash = XXH3_128bits(parts.data(), parts.size() * sizeof(XXH128_canonical_t));
  std::array<char, 33> text{};
  std::snprintf(text.data(), text.size(), "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  return text.data();
}

}  // namespace tilebook
