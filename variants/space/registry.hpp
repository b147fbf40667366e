#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "variants/manifest/family.hpp"

namespace tilebook {

/// Where the running program keeps its data: ../share/tilebook, seen from the program itself.
std::filesystem::path data_folder();

/// The built-in ops and families, and the device headers under include/.
std::filesystem::path builtin_kernels();

/// Every op and family below some folders. Families point at their ops, so it stays where it is.
class Registry {
 public:
  explicit Registry(const std::vector<std::filesystem::path>& folders);
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  /// One op and its families, read again for these traits. In `other`, each op has its defaults.
  Registry(const Registry& other, const Op& op, std::string_view traits);

  const std::map<std::string, Op, std::less<>>& ops() const { return ops_; }
  const Op& op(std::string_view name) const;
  const Family& family(std::string_view name) const;

  bool has_family(std::string_view name) const { return families_.contains(name); }

  /// By name.
  std::vector<const Family*> families(const Op& op) const;

  /// Reads `family:AXIS=1,OTHER=2` or `family:PRESET`.
  Variant variant(std::string_view name) const;

 private:
  std::map<std::string, Op, std::less<>> ops_;
  std::map<std::string, Family, std::less<>> families_;
};

}  // namespace tilebook
