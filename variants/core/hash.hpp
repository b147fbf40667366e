#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace tilebook {

/// A 128-bit hash of a list of pieces, as 32 hexadecimal digits. Books store these, so it never changes.
std::string hash_of(std::initializer_list<std::string_view> pieces);

}  // namespace tilebook
