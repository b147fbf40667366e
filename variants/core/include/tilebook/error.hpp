#pragma once

#include <stdexcept>

namespace tilebook {

/// What every Tilebook library throws. The message is one line that names the cause and the place.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tilebook
