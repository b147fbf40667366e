#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/measure/protocol.hpp"
#include "runner/measure/python_process.hpp"
#include "runner/measure/spread.hpp"
#include "runner/measure/support_kernel.hpp"

namespace tilebook {

/// One shape's inputs and right answers on a device, kept for all the variants that are tried on it.
class TestVectors {
 public:
  /// What lies between the rows of a strided input: NaN, or -1.
  static constexpr std::uint8_t kBetweenRows = 0xFF;

  /// One input set, with the scalars and the strides of its launches.
  struct Case {
    std::string name;
    std::map<std::string, Region> inputs;                         // the op's tensors, with their strides
    std::map<std::string, Region> expected;                       // its results, dense
    std::map<std::string, std::map<std::string, Region>> packed;  // each layout's buffers
    std::vector<std::uint64_t> scalars;
    std::vector<std::int64_t> strides;
    std::map<std::string, Spread> spreads;  // of the tensors that are not dense
    std::string departures;                 // the scalars and strides, if they are not the timed ones
    bool final_only = false;                // a typical set that is not the timed one
  };

  /// `host` is the CPU. It runs a reference that the device lacks, and all but the variants for the
  /// instruction model. Throws if the reference's answer could not tell a wrong variant from a right one.
  TestVectors(Device& device, Device& host, PythonProcess& python, Problem problem);

  Device& device() { return device_; }
  SupportKernel& support() { return support_; }
  const Problem& problem() const { return problem_; }

  /// The timed one comes first, and those that are `final_only` last.
  const std::vector<Case>& cases() const { return cases_; }

  Call call(const Case& inputs, std::span<void* const> pointers) const {
    return {problem_.shape, pointers, inputs.scalars, inputs.strides};
  }

  /// The output's own tolerance, if it has one.
  std::optional<Tolerance> tolerance_of(const std::string& output) const;

  std::string download(const Region& region);

  /// Packs every case's weights, unless that is done.
  void pack(const std::string& layout, const ProgramImage& packer);

  /// What a buffer that a variant reads holds in a case. No variant is given these.
  static const Region& original(const Case& inputs, const std::string& layout, const std::string& name);

  /// The regions that a variant runs on, one for each of the recipe's buffers. Its tensors start `skew` bytes
  /// after a multiple of 256.
  std::vector<Region> working_set(const Recipe& recipe, const std::string& layout, const Case& inputs,
                                  std::size_t skew = 0);

  void copy_with_guards(const Region& target, const Region& source, std::uint8_t guard);

  /// A region to keep a copy of a result in.
  const Region& spare(const std::string& name, std::size_t bytes) { return named("spare " + name, bytes); }

  /// False if a stray write has reached the cases.
  bool intact();

 private:
  Region make_region(std::size_t bytes, std::size_t skew = 0);
  const Region& named(const std::string& name, std::size_t bytes);
  void add_case(std::size_t set, std::size_t number, bool departs);
  Case make_case(const Fixture::Inputs& set, std::uint64_t seed, std::vector<std::uint64_t> scalars);
  void make_in_python(const Fixture::Inputs& set, std::uint64_t seed, const Case& made);
  Case given_case();
  void choose_scalars(Case& made);
  void set_strides(Case& made, bool with_gaps);
  void compute_expected(Case& inputs);
  void load_answers(Case& inputs);
  void load(const std::string& file, const Buffer& tensor, const Region& target);
  double magnitude_of(const std::string& output);
  void run_reference(const Case& inputs, const Program& reference);
  void check_expected();
  std::uint64_t count_apart(const Region& got, const Region& want, DType type, Tolerance tolerance);
  void seal(const Region& region);

  Device& device_;
  Device& routines_;
  Device& reference_device_;
  PythonProcess& python_;
  Problem problem_;
  std::optional<Program> reference_;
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
