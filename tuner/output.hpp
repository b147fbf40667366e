// Tables and JSON for standard output.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "db/records.hpp"

namespace tilebook {

/// Rows under a header, in columns. A header that starts with `>` makes its column flush right.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

/// Builds one JSON object.
class JsonObject {
 public:
  JsonObject& text(std::string_view key, std::string_view value);
  JsonObject& number(std::string_view key, double value);  // null unless it is finite
  JsonObject& integer(std::string_view key, std::int64_t value) { return raw(key, std::to_string(value)); }
  JsonObject& flag(std::string_view key, bool value) { return raw(key, value ? "true" : "false"); }
  JsonObject& raw(std::string_view key, std::string_view json);

  /// `AXIS=1,OTHER=true` as an object of numbers, booleans and strings.
  JsonObject& params(std::string_view settings);

  std::string str() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

/// One object a line.
std::string json_array(const std::vector<JsonObject>& objects);

/// The key, the variant, its status and its time.
JsonObject to_json(const Workload& workload, const Measurement& measurement);

}  // namespace tilebook
