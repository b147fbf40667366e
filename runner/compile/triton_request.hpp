#pragma once

#include <nlohmann/json_fwd.hpp>

#include "variants/manifest/family.hpp"

namespace tilebook {

/// What Triton is told of a variant: its constants, and each kernel step's arguments with their types and
/// hints. A step whose hints hold only for some sizes of the dynamic dimension gets a second step in
/// `recipe`, for the others.
nlohmann::json make_triton_request(const Variant& variant, const Target& target, ShapeView shape,
                                   Recipe& recipe);

}  // namespace tilebook
