#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tuner/text/text_file.hpp"

namespace tilebook {

using Json = nlohmann::json;

/// Whether the file begins as a JSON document does.
bool looks_like_json(const TextFile& file);

/// Is offered each object that lies one level below a member of the top object, with that member's name. If
/// it gives true the object is dropped from the document, so that a long list need not be held twice.
using JsonConsumer = std::function<bool(const std::string& member, const Json& object)>;

/// Allows comments, trailing commas and Python's `NaN` and `Infinity`, which read as null. With a consumer, a
/// document that stops after a comma, as the file of an interrupted run does, is closed. Nesting and the
/// number of values held are limited.
Json parse_json(const TextFile& file, const JsonConsumer& consume = {});

}  // namespace tilebook
