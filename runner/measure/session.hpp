#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "runner/compile/builder.hpp"
#include "runner/measure/worker.hpp"
#include "variants/space/selection.hpp"

namespace tilebook {

/// An op on one kind of device: the workers, the compilers, and the op's own programs, each built once.
class Session {
 public:
  /// `device` is as `--device` takes it: empty for the default, "all", or several joined by commas.
  Session(const Registry& registry, const Op& op, const std::string& device, Method method);

  /// The same op as another registry has it, for other traits. It shares the workers and the compilers.
  Session(const Session& other, const Registry& registry);

  const Registry& registry() const { return registry_; }
  const Op& op() const { return op_; }
  const Method& method() const { return method_; }
  const DeviceInfo& device() const { return workers_.front()->info(); }
  const Target& target() const { return device().target; }
  std::span<const std::unique_ptr<Worker>> workers() const { return workers_; }
  Builder& builder() { return builder_; }

  /// Its layout is empty.
  Workload workload(ShapeView shape);

  /// Throws unless the op takes the shape and the device has room to measure it.
  void check(ShapeView shape) const;

  bool has_room(ShapeView shape) const { return bytes_needed(shape) <= static_cast<double>(device().memory); }

  /// The reference family that gives the right answer: the device's own, or else the CPU's.
  std::optional<Variant> reference(ShapeView shape) const;

  bool has_reference(ShapeView shape) const { return op_.has_own_reference() || reference(shape); }

  /// Builds what makes and checks inputs. With `given` tensors there is no reference.
  Problem problem(const Shape& shape, std::vector<std::string> given = {});

  BuildPlan plan(const Variant& variant, ShapeView shape) { return builder_.plan(variant, target(), shape); }

  /// Builds these together. One that has failed to compile is not tried again.
  std::vector<Built> build(const std::vector<BuildPlan>& plans);

  /// A hash of all that shapes this variant's result: its program, its layout and the op's checks.
  std::string build_hash(const Variant& variant, const BuildPlan& plan, ShapeView shape);

  /// The same for a binary from the book, whose source is gone.
  std::string build_hash(const Finalist& stored, ShapeView shape);

  /// Whether a result of that build need not be measured again: it is a time of this build, or a failure that
  /// is the variant's own.
  bool is_current(const Measurement& result, const std::string& build) const;

  /// A measurement with all but its outcome.
  Measurement describe(const Variant& variant, const BuildPlan& plan, ShapeView shape);

  /// Puts an outcome into a measurement, as a verdict of those checks unless the machine may be at fault.
  void apply(const Outcome& outcome, Checks checks, Measurement& measurement) const;

  Trial trial(const Family& family, ProgramImage program);

  /// Throws if it does not compile.
  const StoredProgram& packer(const Layout& layout);

 private:
  std::int64_t definition(ShapeView shape);
  std::string checks_hash(const std::string& layout, ShapeView shape);
  double bytes_needed(ShapeView shape) const;
  const Target& routine_target() const { return target().model ? host_ : target(); }
  const Target& target_of(const Family& reference) const {
    return reference.backend == "cpu" ? host_ : target();
  }

  const Registry& registry_;
  const Op& op_;
  Method method_;
  Target host_ = target_for_arch("cpu");
  struct Tools {
    std::vector<std::unique_ptr<Worker>> workers;
    Builder builder;
  };
  std::shared_ptr<Tools> tools_ = std::make_shared<Tools>();
  std::vector<std::unique_ptr<Worker>>& workers_ = tools_->workers;
  Builder& builder_ = tools_->builder;
  std::map<std::string, StoredProgram> packers_;
  std::map<std::string, Built> failed_builds_;  // by their plan's hash
  std::map<std::string, std::string>
      layout_hashes_;       // of the packer, and of the checks that no shape changes
  std::string shape_hash_;  // of the other checks, for hashed_shape_
  std::optional<Shape> hashed_shape_;
  std::int64_t definition_ = 0;
};

/// As Session::apply, for launches that were given `timeout` seconds.
void apply(const Outcome& outcome, Checks checks, double timeout, Measurement& measurement);

/// A failure to compile, as an outcome.
Outcome outcome_of(const Built& built);

}  // namespace tilebook
