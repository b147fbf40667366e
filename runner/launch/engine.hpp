// What is behind a Launcher and its Weights.
#pragma once

#include <atomic>

#include "db/lookup/signature.hpp"
#include "runner/launch/binding.hpp"
#include "runner/launch/memory.hpp"
#include "runner/launch/program.hpp"

namespace tilebook::detail {

struct WeightsData {
  std::string op;
  std::string traits;
  std::string layout;
  const Device* device = nullptr;
  Shape shape;  // 0 for a dimension that the weights do not depend on
  std::vector<std::string> names;
  std::vector<Tensor> tensors;  // in the order of the layout's buffers
  std::vector<Memory> owned;
};

/// What is behind a BoundCall.
struct Binding {
  Shape shape;
  Weights weights;
  const Program* program = nullptr;  // null if there is no work
  Pointers pointers{};               // of the weights
  Strides strides;
  std::vector<std::size_t> places;  // the buffer of each tensor that was bound
  BufferSet empty = 0;              // the tensors that have no element
  std::size_t workspace_bytes = 0;
};

class Engine {
 public:
  Engine(const Book& book, std::string_view op, std::string_view device, TableOptions options);

  const Table& table() const noexcept { return table_; }
  const LocalDevice& device() const noexcept { return local_; }
  const std::vector<ScalarSpec>& scalars() const noexcept { return scalars_; }

  std::vector<TensorSpec> tensors(ShapeView shape) const;
  std::size_t prepare(ShapeView largest, std::int64_t smallest) const;
  std::size_t workspace_bytes(ShapeView shape) const;
  void launch(ShapeView shape, const Weights& weights, std::span<const Tensor> tensors,
              std::span<const Scalar> scalars, Workspace workspace, Stream stream) const;
  Binding bind(ShapeView shape, const Weights& weights, std::span<const Tensor> tensors) const;
  void launch(const Binding& binding, std::span<const void* const> tensors, std::span<const Number> scalars,
              Workspace workspace, Stream stream) const;

  /// With no `packed` it allocates them.
  Weights pack(ShapeView shape, std::span<const Tensor> plain, std::optional<std::span<const Tensor>> packed,
               Stream stream) const;
  Weights adopt(std::string_view layout, ShapeView shape, std::span<const Tensor> packed) const;

 private:
  /// Throws unless it is one of the op's shapes. False if its dynamic size is 0.
  bool has_work(ShapeView shape) const;
  const TableVariant& choose(ShapeView shape, bool counted) const;
  const Program& load(const ProgramRow& row) const;
  const Program& program_of(const TableVariant& variant) const;

  /// Checks all that is given, fills in the pointers and the strides, and gives the program to launch.
  const Program& settle(ShapeView shape, const Weights& weights, std::span<const Tensor> tensors,
                        Pointers& pointers, Strides& strides) const;
  void check_layout(std::string_view layout) const;
  void bind_weights(const Weights& weights, ShapeView shape, Pointers& pointers) const;
  Weights make_weights(ShapeView shape, const Pointers& pointers, std::vector<Memory> owned) const;

  Device& device_;
  LocalDevice local_;
  Table table_;
  const TableData& data_;
  Signature signature_;
  BufferSet weights_;
  BufferSet per_call_;
  bool strided_;  // some tensor is
  std::vector<ScalarSpec> scalars_;
  mutable std::vector<std::atomic<const Program*>> programs_;  // by variant; null until it is loaded
};

}  // namespace tilebook::detail
