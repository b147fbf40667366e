// A part takes parameters: it reads nothing that a family's manifest defines, and includes no op or family.
#include <map>
#include <set>

#include "runner/compile/source_tree.hpp"
#include "support/sandbox.hpp"
#include "variants/core/text.hpp"
#include "variants/source/directives.hpp"
#include "variants/source/files.hpp"
#include "variants/space/registry.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;

bool is_below(const fs::path& file, const std::string& folder) {
  return fs::weakly_canonical(file).string().starts_with((builtin_kernels() / folder / "").string());
}

// The names that the tuner defines for a family's source.
std::set<std::string> defined_for(const Family& family) {
  std::set<std::string> names;
  for (const std::string& name : family.constants) names.insert({name, "TB_" + name});
  for (const std::size_t dim : family.specialize) names.insert("TB_" + family.op->dims[dim]);
  for (const Axis& axis : family.axes) {
    names.insert({axis.name, "TB_" + axis.name});
    for (const std::string& value : axis.texts) names.insert("TB_" + axis.name + "_" + value);
  }
  names.erase("TB_UNROLL");  // <tilebook/gpu.hpp> makes it a pragma
  return names;
}

TEST(Parts, NameNoAxisOfAFamilyThatUsesThem) {
  const Registry registry({builtin_kernels()});
  SourceFiles files;
  std::map<std::string, int> users;
  for (const auto& [name, op] : registry.ops()) {
    for (const Family* family : registry.families(op)) {
      if (family->source.empty()) continue;
      const std::set<std::string> defined = defined_for(*family);
      const HeaderSearch search = header_search({}, {family->include.begin(), family->include.end()});
      for (const auto& [path, hash] : read_source_tree(family->source, search, {}, files).files) {
        if (!is_below(path, "parts")) continue;
        ++users[fs::canonical(path)];
        for (const std::string_view word : words_of(files.read(path).code))
          EXPECT_FALSE(defined.contains(std::string(word)))
              << path << " reads " << word << " of " << family->name;
      }
    }
  }
  for (const auto& entry : fs::recursive_directory_iterator(builtin_kernels() / "parts"))
    EXPECT_TRUE(entry.is_directory() || users[entry.path()] > 1) << entry << " is not shared";
}

TEST(Parts, IncludeNoOpAndNoFamily) {
  SourceFiles files;
  for (const auto& entry : fs::recursive_directory_iterator(builtin_kernels() / "parts")) {
    if (entry.is_directory()) continue;
    for (const Directive& directive : files.read(entry.path()).directives) {
      if (!directive.includes()) continue;
      const std::string_view name = header_name(directive.rest);
      ASSERT_FALSE(name.empty()) << entry << " includes a macro";
      const fs::path beside = entry.path().parent_path() / name.substr(1, name.size() - 2);
      // In angle brackets, any other name could be found in an op's folder.
      EXPECT_TRUE(name.starts_with("<tilebook/") || name == "<immintrin.h>" ||
                  (fs::exists(beside) && (is_below(beside, "parts") || is_below(beside, "layouts"))))
          << entry << " includes " << name;
    }
  }
}

}  // namespace
}  // namespace tilebook::test
