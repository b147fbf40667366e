// Reads an op.toml.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tilebook/error.hpp>

#include "variants/core/activations.hpp"
#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"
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
  if (op.dims.size() > kMaxDims) top["dims"].fail(fmt::format("has at most {} names", kMaxDims));
  const Field dynamic = top["dynamic"];
  if (dynamic.type() == Field::Type::boolean && !dynamic.flag()) {
    op.dynamic = op.dims.size();
  } else if (dynamic) {
    op.dynamic = dynamic.one_of(std::vector<std::string_view>(op.dims.begin(), op.dims.end()));
  }
}

// Each trait becomes a constant, and so does each word that an expression may compare it with.
void read_traits(const Field& table, std::string_view given, Op& op) {
  const auto is_dtype = [](const std::string& text) {
    return parse_dtype(text).value_or(DType::e2m1) != DType::e2m1;
  };
  for (const Field& list : table.entries()) {
    check_new_name(list, list.key(), scope_of(op), {});
    if (list.key() == "seed") list.fail("the name 'seed' is taken by input sets");
    Axis& axis = op.traits.emplace_back(Trait{read_values(list)}).axis;
    if (axis.kind != Axis::Kind::word) continue;
    if (!std::ranges::all_of(axis.texts, is_identifier))
      list.fail("a trait holds integers, booleans, dtypes or identifiers");
    if (std::ranges::all_of(axis.texts, is_dtype)) axis.kind = Axis::Kind::dtype;
    for (const std::string& word : axis.texts) op.lets.emplace("'" + word + "'", word_value(word));
  }
  const TraitValues values = parse_traits(complete_traits(given, op.default_traits()));
  for (auto& [axis, chosen] : op.traits) {
    const std::string& text = values.at(axis.name);
    chosen = std::ranges::find(axis.texts, text) - axis.texts.begin();
    if (chosen == axis.texts.size())
      throw Error(fmt::format("{} of {} is one of {}, not {}", axis.name, op.name, join(axis.texts, ", "),
                              quote(text)));
    op.lets.emplace(axis.name, axis.values[chosen]);
    if (const auto dtype = parse_dtype(text); dtype && axis.kind == Axis::Kind::dtype)
      op.lets.emplace(axis.name + ".bytes", dtype_bits(*dtype) / 8);
  }
}

// A trait of dtypes that the list leaves out reaches the source as a name, which needs no header.
void keep_types(const Field& list, Op& op) {
  std::set<std::string> kept;
  for (const Field& name : list.items()) {
    const auto is_named = [&](const Trait& trait) {
      return trait.axis.name == name.text() && trait.axis.kind == Axis::Kind::dtype;
    };
    if (std::ranges::none_of(op.traits, is_named)) name.fail(quote(name.text()) + " is no trait of dtypes");
    kept.insert(name.text());
  }
  for (Trait& trait : op.traits) {
    if (trait.axis.kind == Axis::Kind::dtype && !kept.contains(trait.axis.name))
      trait.axis.kind = Axis::Kind::word;
  }
}

// Whether a table's `when` holds for the op's traits.
bool applies(const Field& table, const Op& op) {
  const std::optional<std::int64_t> when = table["when"].expr_or(1, scope_of(op)).constant();
  if (!when) table["when"].fail("may depend on traits, but not on dimensions");
  return when != 0;
}

void check_new_argument(const Field& name, const Op& op) {
  check_new_name(name, name.text(), scope_of(op), op.tensors);
  if (std::ranges::count(op.absent, name.text()) +
          std::ranges::count(op.scalars, name.text(), &Recipe::Scalar::name) !=
      0)
    name.fail(fmt::format("the name {} is already taken", quote(name.text())));
}

void read_scalar(const Field& table, Op& op) {
  table.allow({"name", "dtype", "value", "other"});
  if (op.scalars.size() == kMaxScalars) table.fail(fmt::format("more than {} scalars", kMaxScalars));
  check_new_argument(table["name"], op);
  const DType type = read_dtype(table["dtype"], scope_of(op));
  if (!is_real(type) && !is_integer(type) && type != DType::boolean)
    table["dtype"].fail("a scalar is an integer, bool, f32 or f64");
  const auto bits_of = [&](const Field& field) {
    if (!field) field.fail("is missing");
    const std::string text = is_real(type) ? fmt::format("{}", field.number()) : value_text(field);
    std::uint64_t bits = 0;
    field.blame([&] { bits = parse_scalar(type, text); });
    return bits;
  };
  ScalarValues values = values_around(type, bits_of(table["value"]), op.scalars.size());
  if (table["other"]) values.other = values.fallback = bits_of(table["other"]);
  op.scalars.push_back({table["name"].text(), type});
  op.scalar_values.push_back(values);
}

// Of the entries that apply to an output, the last one that names it counts, or else the last that names
// none.
void read_tolerances(const Field& list, Op& op) {
  for (const Field& table : list.items()) {
    table.allow({"rtol", "atol", "mtol", "when", "output"});
    const Tolerance tolerance = read_tolerance(table);
    const double mtol = table["mtol"] ? table["mtol"].number() : 0;
    if (!(mtol >= 0 && mtol < 1)) table["mtol"].fail("is at least 0, and less than 1");
    if (mtol > 0 && !table["output"]) table["mtol"].fail("needs `output`");
    if (!applies(table, op)) continue;
    if (!table["output"]) op.tolerance = tolerance;
    for (const Field& output : table["output"].items()) {
      if (std::ranges::count(op.absent, output.text()) != 0) continue;
      const auto tensor = std::ranges::find(op.tensors, output.text(), &Buffer::name);
      if (tensor == op.tensors.end() || !tensor->is_result())
        output.fail("there is no output " + quote(output.text()));
      std::erase_if(op.output_tolerances,
                    [&](const OutputTolerance& own) { return own.output == output.text(); });
      op.output_tolerances.push_back({output.text(), tolerance, mtol});
    }
  }
}

std::string as_written(const Field& tensor) {
  std::string text;
  for (const char* key : {"name", "dtype", "shape", "output", "weight", "strided", "when"}) {
    for (const Field& item : tensor[key].items())
      text += fmt::format("{}={};", key, item.type() == Field::Type::text ? item.text() : value_text(item));
  }
  return text;
}

void read_tensor(const Field& table, Op& op) {
  constexpr std::string_view kFills[] = {"normal", "uniform", "bits", "zeros", "ones", "iota"};
  table.allow({"name", "dtype", "shape", "fill", "file", "output", "weight", "strided", "when"});
  check_new_argument(table["name"], op);
  if (!applies(table, op)) {
    op.absent.push_back(table["name"].text());
    return;
  }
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
  tensor.strided = table["strided"].flag();
  if (tensor.strided && tensor.weight) table["strided"].fail("a weight is dense");
  if (tensor.strided && tensor.shape.size() < 2)
    table["strided"].fail("needs two dimensions or more, because the last stride is 1");
  op.tensors.push_back(tensor);
  if (op.interface().stride_names().size() > kMaxStrides)
    table["strided"].fail(fmt::format("more than {} strides in all", kMaxStrides));
  op.fills.push_back(fill);
}

void read_reference(const Field& table, Op& op) {
  table.allow({"python", "files"});
  if (!table["files"]) {
    op.reference = read_python_function(table["python"]);
    return;
  }
  if (table["python"]) table["files"].fail("takes the place of `python`");
  const auto is_fixed = [&](const Buffer& tensor) {
    return !tensor.is_read() || op.files.contains(&tensor - op.tensors.data());
  };
  if (op.is_dynamic() || !op.scalars.empty() || !std::ranges::all_of(op.tensors, is_fixed))
    table["files"].fail("needs dynamic = false, no scalar, and a `file` for every input");
  for (const Field& file : table["files"].entries()) {
    const auto tensor = std::ranges::find(op.tensors, file.key(), &Buffer::name);
    if (tensor == op.tensors.end() || !tensor->is_result())
      file.fail("there is no output " + quote(file.key()));
    const std::filesystem::path path = file.path();
    file.blame([&] { op.answers.emplace(tensor - op.tensors.begin(), NpyFile(path, tensor->dtype)); });
  }
  if (op.answers.empty()) table["files"].fail("needs at least one output");
}

void read_inputs(const Field& top, Op& op) {
  std::vector<std::string> dims = op.dims;
  dims.emplace_back("seed");
  const Expr::Scope scope = [&](std::string_view name) {
    return name == "seed" ? Expr::slot(op.dims.size()) : scope_of(op)(name);
  };
  const Recipe blank{.dims = dims, .buffers = op.tensors, .scalars = op.scalars};

  std::size_t unfilled = 0;
  while (unfilled < op.tensors.size() &&
         (op.tensors[unfilled].is_result() || op.fills[unfilled] != Fill::none))
    ++unfilled;
  if (unfilled == op.tensors.size()) op.inputs.push_back({"fill", {.recipe = blank}});
  for (const Field& table : top["inputs"].entries()) {
    table.allow({"source", "step", "python", "typical"});
    if (table.key().empty() || !made_of(table.key(), "_-"))
      table.fail("a set's name is made of letters, digits, _ and -");
    InputSet set{.name = table.key(), .maker = {.recipe = blank}, .typical = table["typical"].flag()};
    if (table["python"]) {
      if (table["source"] || table["step"]) table["python"].fail("takes the place of `source` and `step`");
      set.python = read_python_function(table["python"]);
    } else {
      set.maker.source = table["source"].path();
      set.maker.traits = op.traits;
      read_steps(table, scope, op.absent, set.maker.recipe);
    }
    op.inputs.push_back(set);
  }
  for (const Field& table : top["tensor"].items()) {
    if (op.inputs.empty() && table["name"].text() == op.tensors[unfilled].name)
      table["fill"].fail("is missing, and the op has no [inputs.NAME]");
  }
}

void mark_activations(const Field& table, const Op& op, Layout& layout) {
  const std::vector<std::string> names = packed_activations(layout.packer.recipe, op.dynamic);
  for (const Field& item : table["buffer"].items()) {
    const std::string name = item["name"].text();
    if (std::ranges::count(names, name) == 0) continue;
    if (item["weight"].flag()) {
      item["weight"].fail(fmt::format(
          "{} cannot be a weight, because its size follows {} or it shares a step with an activation",
          quote(name), op.is_dynamic() ? op.dims[op.dynamic] : "the dynamic dimension"));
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
    if (std::ranges::count(op.absent, name) != 0) return;
    const auto tensor = std::ranges::find(layout.buffers, name, &Buffer::name);
    if (tensor == layout.buffers.end() || tensor->is_result())
      table["replaces"].fail("there is no input " + quote(name));
    if (tensor->strided)
      table["replaces"].fail(quote(name) + " is strided, and a packer reads dense tensors");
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
  layout.packer.traits = op.traits;
  read_steps(table, scope, op.absent, packer);
  mark_activations(table, op, layout);
  return layout;
}

std::vector<Shape> read_suite(const Field& table, const Op& op) {
  table.allow({"shapes"});
  std::vector<Shape> shapes;
  for (const Field& item : table["shapes"].items()) {
    const std::string& text = item.text();
    // A suite is for the default traits. With others, a shape is checked when it is swept.
    item.blame([&] {
      const Shape& shape = shapes.emplace_back(parse_shape(text));
      if (op.chosen_traits() == op.default_traits()) op.check(shape);
    });
  }
  if (shapes.empty()) table["shapes"].fail("needs at least one shape");
  return shapes;
}

}  // namespace

Op read_op(const std::filesystem::path& file, std::string_view traits) {
  const Field top = Field::load(file);
  check_format(top);
  top.allow({"format", "name", "description", "dims", "dynamic", "flops", "tolerance", "require", "let",
             "tensor", "suite", "inputs", "layout", "traits", "types", "scalar", "reference", "bytes",
             "equal_nan"});
  Op op{.name = top["name"].identifier(), .description = top["description"].text_or(""), .manifest = file};
  const Expr::Scope scope = scope_of(op);
  read_dims(top, op);
  read_traits(top["traits"], traits, op);
  if (top["types"]) keep_types(top["types"], op);
  read_lets(top["let"], scope, {}, op.lets);
  op.flops = top["flops"].expr_or(0, scope);
  if (top["bytes"]) op.touched = top["bytes"].expr(scope);
  op.require = top["require"].exprs(scope);

  for (const Field& table : top["tensor"].items()) {
    read_tensor(table, op);
    if (!op.traits.empty()) op.tensors_as_written += as_written(table);
  }
  if (std::ranges::none_of(op.tensors, &Buffer::is_result))
    top["tensor"].fail("needs one with output = true");
  for (const Field& table : top["scalar"].items()) read_scalar(table, op);
  read_tolerances(top["tolerance"], op);
  op.equal_nan = top["equal_nan"].flag();
  if (top["reference"]) read_reference(top["reference"], op);
  read_inputs(top, op);
  op.layouts["plain"] = {.name = "plain", .buffers = op.tensors};
  for (const Field& table : top["layout"].entries()) op.layouts[table.key()] = read_layout(table, op);
  for (const Field& table : top["suite"].entries()) op.suites[table.key()] = read_suite(table, op);
  return op;
}

}  // namespace tilebook
