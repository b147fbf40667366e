#include "runner/compile/cluster_dims.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::string_view kEntry = "@tb_named_";

// The first name of a global in `text`, with its @.
std::string_view global_in(std::string_view text) {
  text.remove_prefix(std::min(text.find('@'), text.size()));
  return text.substr(0, text.find_first_of(", "));
}

// From `constant { i32, i32 } { i32 2, i32 4 }, section ...`. Sizes that are left out are 1.
std::string sizes_in(std::string_view constant) {
  const std::string_view values =
      constant.substr(constant.rfind('{') + 1, constant.rfind('}') - constant.rfind('{') - 1);
  std::vector<std::string_view> sizes = split(values, ',');
  for (std::string_view& size : sizes) size = split(trim(size), ' ').back();
  sizes.resize(3, "1");
  return join(sizes, ", ");
}

}  // namespace

bool has_cluster_dims(const std::string& binary) {
  return binary.find("tb_cluster_dims") != std::string::npos;
}

std::string name_entries(const std::vector<std::string>& kernels) {
  std::string code;
  for (std::size_t i = 0; i < kernels.size(); ++i)
    code += fmt::format("auto* {}{} = &{};\n", kEntry.substr(1), i, kernels[i]);
  return code;
}

// An annotation is `{ ptr @kernel, ptr @text, ptr @file, i32 line, ptr @arguments }`.
std::string define_cluster_dims(const std::string& llvm) {
  std::map<std::string_view, std::string_view> globals;
  for (const std::string_view line : split(llvm, '\n')) {
    if (line.starts_with('@')) globals[global_in(line)] = line.substr(line.find(' '));
  }
  std::map<std::string_view, std::string> sizes;  // by kernel
  for (const std::string_view annotation : split(globals["@llvm.global.annotations"], '{')) {
    const std::vector<std::string_view> fields = split(annotation, ',');
    if (fields.size() >= 5 &&
        globals[global_in(fields[1])].find("c\"cluster_dims\\00\"") != std::string_view::npos)
      sizes[global_in(fields[0])] = sizes_in(globals[global_in(fields[4])]);
  }
  std::string code;
  for (const auto& [name, definition] : globals) {
    if (!name.starts_with(kEntry) || !sizes.contains(global_in(definition))) continue;
    code += fmt::format(
        "extern \"C\" __attribute__((visibility(\"default\"))) const unsigned tb_entry_{}_cluster[] = "
        "{{{}}};\n",
        name.substr(kEntry.size()), sizes[global_in(definition)]);
  }
  return code;
}

}  // namespace tilebook
