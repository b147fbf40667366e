// The byte form of messages between processes, and of cache entries.
//
// A number is its bytes, a string or vector a 64-bit count and then its items, a recipe its text, and a
// struct the members that its TILEBOOK_WIRE lists.
#pragma once

#include <array>
#include <cstring>
#include <string>
#include <string_view>
#include <tilebook/error.hpp>
#include <type_traits>
#include <vector>

#include "variants/core/program.hpp"

#define TILEBOOK_WIRE(Type, ...)                                                         \
  template <class Visitor>                                                               \
  void wire_members(Visitor& visit, Type& it) { /* NOLINT(bugprone-macro-parentheses) */ \
    visit(__VA_ARGS__);                                                                  \
  }

namespace tilebook {

TILEBOOK_WIRE(ProgramImage, it.recipe, it.binary, it.host_binary, it.needs)

class WireWriter {
 public:
  template <class... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }

  std::string bytes;

 private:
  template <class Value>
  void put(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value> || std::is_enum_v<Value>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<Value, Recipe>) {
      put(value.dims.empty() && value.buffers.empty() ? std::string() : value.format());
    } else if constexpr (std::is_same_v<Value, std::string>) {
      put(std::uint64_t{value.size()});
      bytes += value;
    } else if constexpr (requires { value.begin(); }) {
      put(std::uint64_t{value.size()});
      for (const auto& item : value) put(item);
    } else {
      wire_members(*this, const_cast<Value&>(value));
    }
  }
};

class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }

  template <class Value>
  Value read() {
    Value value{};
    get(value);
    return value;
  }

 private:
  std::size_t at_most_the_rest(std::uint64_t count) const {
    if (count > rest_.size()) throw Error("a message or stored record is damaged");
    return count;
  }

  std::string_view take(std::uint64_t count) {
    const std::string_view taken = rest_.substr(0, at_most_the_rest(count));
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Value>
  void get(Value& value) {
    if constexpr (std::is_arithmetic_v<Value> || std::is_enum_v<Value>) {
      std::memcpy(&value, &take(sizeof value).front(), sizeof value);
    } else if constexpr (std::is_same_v<Value, Recipe>) {
      const auto text = read<std::string>();
      value = text.empty() ? Recipe() : Recipe::parse(text);
    } else if constexpr (std::is_same_v<Value, std::string>) {
      value = take(read<std::uint64_t>());
    } else if constexpr (requires { value.begin(); }) {
      [[maybe_unused]] const std::size_t count = at_most_the_rest(read<std::uint64_t>());
      if constexpr (requires { value.resize(count); }) value.resize(count);
      for (auto& item : value) get(item);
    } else {
      wire_members(*this, value);
    }
  }

  std::string_view rest_;
};

template <class... Values>
std::string to_wire(const Values&... values) {
  WireWriter writer;
  writer(values...);
  return std::move(writer.bytes);
}

template <class Value>
Value from_wire(std::string_view bytes) {
  return WireReader(bytes).read<Value>();
}

}  // namespace tilebook
