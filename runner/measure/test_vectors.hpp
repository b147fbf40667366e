#pragma once

#include <map>
#include <string>
#include <vector>

#include "runner/measure/protocol.hpp"
#include "runner/measure/support_kernel.hpp"

namespace tilebook {

/// One shape's inputs and right answers on a device, kept for all the variants that are tried on it.
class TestVectors {
 public:
  /// One input set.
  struct Case {
    std::string name;
    std::map<std::string, Region> inputs;                         // the op's tensors
    std::map<std::string, Region> expected;                       // its results
    std::map<std::string, std::map<std::string, Region>> packed;  // each layout's buffers
  };

  /// `host` is the CPU. It runs a reference that the device lacks, and all but the variants for the
  /// instruction model. Throws if the reference's answer could not tell a wrong variant from a right one.
  TestVectors(Device& device, Device& host, Problem problem);

  Device& device() { return device_; }
  SupportKernel& support() { return support_; }
  const Problem& problem() const { return problem_; }
  const std::vector<Case>& cases() const { return cases_; }

  /// Packs every case's weights, unless that is done.
  void pack(const std::string& layout, const ProgramImage& packer);

  /// What a buffer that a variant reads holds in a case. No variant is given these.
  static const Region& original(const Case& inputs, const std::string& layout, const std::string& name);

  /// The regions that a variant runs on, one for each of the recipe's buffers. Its tensors start `skew` bytes
  /// after a multiple of 256.
  std::vector<Region> working_set(const Recipe& recipe, const std::string& layout, std::size_t skew = 0);

  void copy_with_guards(const Region& target, const Region& source, std::uint8_t guard);

  /// A region to keep a copy of a result in.
  const Region& spare(const std::string& name, std::size_t bytes) { return named("spare " + name, bytes); }

  /// False if a stray write has reached the cases.
  bool intact();

 private:
  Region make_region(std::size_t bytes, std::size_t skew = 0);
  const Region& named(const std::string& name, std::size_t bytes);
  Case make_case(const Fixture::Inputs& set, std::uint64_t seed);
  Case given_case();
  void compute_expected(Case& inputs, const Program& reference, Device& device);
  void check_expected();
  std::uint64_t count_apart(const Region& got, const Region& want, DType type, Tolerance tolerance);
  void seal(const Region& region);

  Device& device_;
  Device& routines_;
  Problem problem_;
  SupportKernel support_;
  std::vector<Memory> memory_;
  std::map<std::string, Region> named_;
  Memory workspace_;
  std::vector<Case> cases_;
  std::vector<std::pair<Region, std::uint64_t>> sealed_;
};

/// The address of each region's data, for a launch.
std::vector<void*> pointers_to(const std::vector<Region>& regions);

}  // namespace tilebook
