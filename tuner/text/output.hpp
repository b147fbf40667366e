// Tables and JSON for standard output.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "db/store/records.hpp"

namespace tilebook {

/// Rows under a header, in columns. A header that starts with `>` makes its column flush right.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

using Json = nlohmann::ordered_json;

/// On one line; an array has one for each item.
std::string format_json(const Json& value);

/// `AXIS=1,OTHER=true` as an object of numbers, booleans and strings.
Json params_json(std::string_view settings);

/// The key, the variant, its status and its time.
Json result_json(const Key& key, const Measurement& measurement);

/// Throws if anything that was printed has been lost, even in an earlier flush.
void flush_output();

}  // namespace tilebook
