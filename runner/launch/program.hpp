#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runner/launch/device.hpp"
#include "runner/launch/host_step.hpp"
#include "variants/core/program.hpp"

namespace tilebook {

/// A variant or packer, loaded on a device. The tuner times this very code.
class Program {
 public:
  Program(Device& device, const ProgramImage& image);
  Program(Program&&) noexcept;
  ~Program();

  const Recipe& recipe() const { return recipe_; }

  /// Creates what the host steps need for this shape, so that `launch` need not.
  void prepare(ShapeView shape) const;

  /// Runs every step on `stream`. It allocates nothing.
  void launch(const Call& call, Stream stream) const;

  /// The same for a recipe with no scalar, on dense tensors.
  void launch(ShapeView shape, std::span<void* const> buffers, Stream stream) const {
    launch({shape, buffers, {}, {}}, stream);
  }

  /// The most that any step takes, with its dynamic shared memory.
  Resources resources(ShapeView shape) const;

 private:
  struct StepCall;
  struct Memo;

  /// `first` if no earlier step runs.
  void resolve(std::size_t index, const Call& call, bool first, StepCall& resolved) const;
  void run(std::size_t index, const Call& call, Stream stream, StepCall& resolved) const;

  Device* device_;
  Recipe recipe_;
  std::size_t stride_count_;
  std::vector<std::shared_ptr<Module>> modules_;  // by step
  std::optional<Library> host_library_;
  std::vector<void*> functions_;                  // by step
  std::vector<std::unique_ptr<HostStep>> hosts_;  // by step
  mutable std::vector<Memo> memos_;               // by a hash of the shape
};

}  // namespace tilebook
