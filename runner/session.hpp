#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "runner/compile/builder.hpp"
#include "runner/measure/worker.hpp"
#include "variants/selection.hpp"

namespace tilebook {

/// An op on one kind of device: the workers, the compilers, and the op's own programs, each built once.
class Session {
 public:
  /// `device` is as `--device` takes it: empty for the default, "all", or several joined by commas.
  Session(const Registry& registry, const Op& op, const std::string& device, Method method);

  const Registry& registry() const { return registry_; }
  const Op& op() const { return op_; }
  const Method& method() const { return method_; }
  const DeviceInfo& device() const { return workers_.front()->info(); }
  const Target& target() const { return device().target; }
  std::span<const std::unique_ptr<Worker>> workers() const { return workers_; }
  Builder& builder() { return builder_; }

  Subject subject(ShapeView shape) const;

  /// Throws unless the op takes the shape and the device has room to measure it.
  void check(ShapeView shape) const;

  bool has_room(ShapeView shape) const { return bytes_needed(shape) <= static_cast<double>(device().memory); }

  /// The reference that gives the right answer: the device's own, or else the CPU's.
  std::optional<Variant> reference(ShapeView shape) const;

  /// Builds what makes and checks inputs. With `given` tensors there is no reference.
  Problem problem(const Shape& shape, std::vector<std::string> given = {});

  BuildPlan plan(const Variant& variant, ShapeView shape) { return builder_.plan(variant, target(), shape); }

  /// A hash of all that shapes this variant's result: its program, its layout, the op's checks and the
  /// method.
  std::string build_hash(const Variant& variant, const BuildPlan& plan, ShapeView shape);

  /// A measurement with all but its outcome.
  Measurement describe(const Variant& variant, const BuildPlan& plan, ShapeView shape);

  Trial trial(const Family& family, ProgramImage program);
  const StoredProgram& packer(const Layout& layout);

 private:
  double bytes_needed(ShapeView shape) const;
  const Target& routine_target() const { return target().model ? host_ : target(); }
  const Target& target_of(const Family& reference) const {
    return reference.backend == "cpu" ? host_ : target();
  }

  const Registry& registry_;
  const Op& op_;
  Method method_;
  Target host_ = target_for_arch("cpu");
  std::vector<std::unique_ptr<Worker>> workers_;
  Builder builder_;
  std::map<std::string, StoredProgram> packers_;
  std::map<std::string, std::string> check_hashes_;  // by layout, for checked_shape_
  Shape checked_shape_;
};

/// Puts an outcome into a measurement.
void apply(const Outcome& outcome, Measurement& measurement);

}  // namespace tilebook
