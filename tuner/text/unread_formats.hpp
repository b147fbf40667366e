#pragma once

#include "tuner/text/text_file.hpp"

namespace tilebook {

/// For a file that a reader has failed on: if it is of a known format that Tilebook does not read, throws an
/// Error that names the format and says what to give in its place.
void refuse_unread_format(const TextFile& file);

}  // namespace tilebook
