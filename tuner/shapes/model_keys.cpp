#include "tuner/shapes/model_keys.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kLongestList = 1 << 16;  // in bytes, for a list that is written as a string

std::string word_of(const Json& value) {
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  return lower_case(trim(value.is_string() ? value.get<std::string>() : value.dump()));
}

}  // namespace

ModelKeys::ModelKeys(const Json& object) {
  if (!object.is_object()) return;
  for (const auto& item : object.items()) values_[lower_case(trim(item.key()))] = &item.value();
}

const Json* ModelKeys::find(Names names) const {
  for (const std::string_view name : names) {
    const auto found = values_.find(name);
    if (found != values_.end() && !found->second->is_null()) return found->second;
  }
  return nullptr;
}

std::optional<std::int64_t> ModelKeys::number(Names names) const try {
  const Json* value = find(names);
  if (value == nullptr) {
    const auto known = defaults_.find(*names.begin());
    if (known == defaults_.end() || values_.contains(*names.begin())) return {};
    return known->second;
  }
  const std::string text = word_of(*value);
  if (text == "0" || text == "false") return 0;
  const std::int64_t size =
      text == "true" ? 1 : parse_size(value->is_number_float() ? std::to_string(value->get<double>()) : text);
  if (size > kLargestModelSize) throw Error(fmt::format("it may be {} at most", kLargestModelSize));
  return size;
} catch (const Error& error) {
  throw Error(fmt::format("{}: {}", *names.begin(), error.what()));
}

std::int64_t ModelKeys::size(Names names) const {
  if (!flag(names)) throw Error("this model's config needs " + quote(*names.begin()));
  return *number(names);
}

std::string ModelKeys::word(Names names) const { return find(names) != nullptr ? word_of(*find(names)) : ""; }

std::optional<std::vector<std::string>> ModelKeys::list(Names names) const {
  const Json* value = find(names);
  if (value == nullptr) return {};
  std::vector<std::string> words;
  if (value->is_array()) {
    for (const Json& item : *value) words.push_back(word_of(item));
    return words;
  }
  const std::string text = word_of(*value);
  if (!value->is_string() || text.size() > kLongestList)
    throw Error(quote(*names.begin()) + " must be a list");
  for (const std::string_view word : split(text, ',')) words.emplace_back(trim(word));
  return words;
}

ModelKeys ModelKeys::inner(Names names) const {
  static const Json kNone;
  const Json* value = find(names);
  if (value != nullptr && !value->is_object()) throw Error(quote(*names.begin()) + " must be an object");
  return ModelKeys(value != nullptr ? *value : kNone);
}

}  // namespace tilebook
