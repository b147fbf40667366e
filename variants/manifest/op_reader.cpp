// Reads an op.toml.
#include <fmt/core.h>

#include <algorithm>

#include "variants/core/activations.hpp"
#include "variants/core/text.hpp"
#include "variants/manifest/common_keys.hpp"
#include "variants/manifest/manifest.hpp"

namespace tilebook {
namespace {

using Use = Buffer::Use;

Expr::Scope scope_of(const Op& op) {
  return [&op](std::string_view name) -> std::optional<Expr> {
    const auto let = op.lets.find(name);
    return let != op.lets.end() ? let->second : Expr::scope_of(op.dims)(name);
  };
}

void read_dims(const Field& top, Op& op) {
  for (const Field& dim : top["dims"].items()) {
    check_new_name(dim, dim.text(), scope_of(op), {});
    if (dim.text() == "seed") dim.fail("the name 'seed' is taken by input sets");
    op.dims.push_back(dim.text());
  }
  if (op.dims.empty() || op.dims.size() > kMaxDims)
    top["dims"].fail(fmt::format("needs 1 to {} names", kMaxDims));
  if (top["dynamic"])
    op.dynamic = top["dynamic"].one_of(std::vector<std::string_view>(op.dims.begin(), op.dims.end()));
}

void read_tensor(const Field& table, Op& op) {
  constexpr std::string_view kFills[] = {"normal", "uniform", "bits", "zeros", "ones", "iota"};
  table.allow({"name", "dtype", "shape", "fill", "file", "output", "weight"});
  Buffer tensor = read_buffer(table, scope_of(op), op.tensors);
  Fill fill = table["fill"] ? static_cast<Fill>(table["fill"].one_of(kFills) + 1) : Fill::none;
  if (const Field file = table["file"]) {
    if (table["fill"]) file.fail("a tensor has a file or a fill, not both");
    const std::filesystem::path path = file.path();
    file.blame([&] { op.files.emplace(op.tensors.size(), NpyFile(path, tensor.dtype)); });
    fill = Fill::zeros;  // until the file is read
  }
  if (table["output"].flag()) tensor.use = fill == Fill::none ? Use::output : Use::inout;
  tensor.weight = table["weight"].flag();
  if (tensor.weight && tensor.is_result()) table["weight"].fail("an output cannot be a weight");
  op.tensors.push_back(tensor);
  op.fills.push_back(fill);
}

void read_inputs(const Field& top, Op& op) {
  std::vector<std::string> dims = op.dims;
  dims.emplace_back("seed");
  const Expr::Scope scope = [&](std::string_view name) {
    return name == "seed" ? Expr::slot(op.dims.size()) : scope_of(op)(name);
  };
  const Recipe blank{.dims = dims, .buffers = op.tensors};

  std::size_t unfilled = 0;
  while (unfilled < op.tensors.size() &&
         (op.tensors[unfilled].is_result() || op.fills[unfilled] != Fill::none))
    ++unfilled;
  if (unfilled == op.tensors.size()) op.inputs.push_back({"fill", {.recipe = blank}});
  for (const Field& table : top["inputs"].entries()) {
    table.allow({"source", "step"});
    InputSet set{table.key(), {table["source"].path(), blank}};
    read_steps(table, scope, set.maker.recipe);
    op.inputs.push_back(set);
  }
  if (op.inputs.empty())
    top["tensor"].items()[unfilled]["fill"].fail("is missing, and the op has no [inputs.NAME]");
}

void mark_activations(const Field& table, const Op& op, Layout& layout) {
  const std::vector<std::string> names = packed_activations(layout.packer.recipe, op.dynamic);
  for (const Field& item : table["buffer"].items()) {
    const std::string name = item["name"].text();
    if (std::ranges::count(names, name) == 0) continue;
    if (item["weight"].flag()) {
      item["weight"].fail(fmt::format(
          "{} cannot be a weight, because its size follows {} or it shares a step with an activation",
          quote(name), op.dims[op.dynamic]));
    }
    std::ranges::find(layout.buffers, name, &Buffer::name)->weight = false;
  }
}

Layout read_layout(const Field& table, const Op& op) {
  table.allow({"source", "step", "buffer", "replaces", "require", "baseline"});
  const Expr::Scope scope = scope_of(op);
  if (table.key() == "plain" || !is_identifier(table.key()))
    table.fail("a layout's name is an identifier other than plain");
  Layout layout{.name = table.key(), .baseline = table["baseline"].flag(), .buffers = op.tensors};
  Recipe& packer = layout.packer.recipe;
  packer = {.dims = op.dims, .require = table["require"].exprs(scope)};

  std::vector<Buffer> taken = op.tensors;
  const auto replace = [&](const std::string& name) {
    const auto tensor = std::ranges::find(layout.buffers, name, &Buffer::name);
    if (tensor == layout.buffers.end() || tensor->is_result())
      table["replaces"].fail("there is no input " + quote(name));
    packer.buffers.push_back(*tensor);
    layout.buffers.erase(tensor);
  };
  for (const Field& name : table["replaces"].items()) replace(name.text());
  for (const Buffer& tensor : op.tensors) {
    if (tensor.weight && !table["replaces"]) replace(tensor.name);
  }
  if (packer.buffers.empty())
    table["replaces"].fail("is missing, and the op has no tensor with weight = true");

  for (const Field& item : table["buffer"].items()) {
    item.allow({"name", "dtype", "shape", "weight"});
    Buffer buffer = read_buffer(item, scope, taken);
    buffer.weight = !item["weight"] || item["weight"].flag();
    taken.push_back(buffer);
    layout.buffers.push_back(buffer);
    buffer.use = Use::output;
    packer.buffers.push_back(buffer);
  }
  if (taken.size() == op.tensors.size()) table["buffer"].fail("is missing");
  layout.packer.source = table["source"].path();
  read_steps(table, scope, packer);
  mark_activations(table, op, layout);
  return layout;
}

std::vector<Shape> read_suite(const Field& table, const Op& op) {
  table.allow({"shapes"});
  std::vector<Shape> shapes;
  for (const Field& item : table["shapes"].items()) {
    const std::string& text = item.text();
    item.blame([&] { op.check(shapes.emplace_back(parse_shape(text))); });
  }
  if (shapes.empty()) table["shapes"].fail("needs at least one shape");
  return shapes;
}

}  // namespace

Op read_op(const std::filesystem::path& file) {
  const Field top = Field::load(file);
  check_format(top);
  top.allow({"format", "name", "description", "dims", "dynamic", "flops", "tolerance", "require", "let",
             "tensor", "suite", "inputs", "layout"});
  Op op{.name = top["name"].identifier(), .description = top["description"].text_or(""), .manifest = file};
  const Expr::Scope scope = scope_of(op);
  read_dims(top, op);
  read_lets(top["let"], scope, {}, op.lets);
  op.flops = top["flops"].expr_or(0, scope);
  if (top["tolerance"]) op.tolerance = read_tolerance(top["tolerance"]);
  op.require = top["require"].exprs(scope);

  for (const Field& table : top["tensor"].items()) read_tensor(table, op);
  if (std::ranges::none_of(op.tensors, &Buffer::is_result))
    top["tensor"].fail("needs one with output = true");
  read_inputs(top, op);
  op.layouts["plain"] = {.name = "plain", .buffers = op.tensors};
  for (const Field& table : top["layout"].entries()) op.layouts[table.key()] = read_layout(table, op);
  for (const Field& table : top["suite"].entries()) op.suites[table.key()] = read_suite(table, op);
  return op;
}

}  // namespace tilebook
