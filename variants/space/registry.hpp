#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "variants/manifest/family.hpp"
#include "variants/space/broken_manifest.hpp"

namespace tilebook {

/// Where the running program keeps its data: ../share/tilebook, seen from the program itself.
std::filesystem::path data_folder();

/// The built-in ops and families, and the device headers under include/.
std::filesystem::path builtin_kernels();

/// Every op and family below some folders. Families point at their ops, so it stays where it is.
class Registry {
 public:
  /// What a manifest that cannot be read does: throw at once, or only when one of its ops is asked for.
  enum class OnBroken { refuse, set_aside };

  explicit Registry(const std::vector<std::filesystem::path>& folders, OnBroken on_broken = OnBroken::refuse);
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  /// One op and its families, read again for these traits. In `other`, each op has its defaults.
  Registry(const Registry& other, const Op& op, std::string_view traits);

  const std::map<std::string, Op, std::less<>>& ops() const { return ops_; }

  /// Throws if there is none, or if a manifest of the op or of one of its families is broken.
  const Op& op(std::string_view name) const;
  const Family& family(std::string_view name) const;

  bool has_family(std::string_view name) const { return families_.contains(name); }

  /// By name.
  std::vector<const Family*> families(const Op& op) const;

  /// Reads `family:AXIS=1,OTHER=2` or `family:PRESET`.
  Variant variant(std::string_view name) const;

  const std::vector<BrokenManifest>& broken() const { return broken_; }

  /// Throws if a family that is missing here may be in a broken manifest, and so need not have been deleted.
  void require_deleted(std::string_view family) const;

 private:
  std::map<std::string, Op, std::less<>> ops_;
  std::map<std::string, Family, std::less<>> families_;
  std::vector<BrokenManifest> broken_;
};

}  // namespace tilebook
