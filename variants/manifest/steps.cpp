// Reads [[step]] and [[tensor_map]] tables.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "variants/core/target.hpp"
#include "variants/core/text.hpp"
#include "variants/manifest/common_keys.hpp"

namespace tilebook {
namespace {

class StepReader {
 public:
  StepReader(const Field& lists, const Expr::Scope& scope, std::span<const std::string> absent,
             Recipe& recipe)
      : lists_(lists.entries()),
        scope_(scope),
        call_scope_(recipe.with_strides(scope)),
        absent_(absent),
        recipe_(recipe) {}

  void read_map(const Field& table) {
    table.allow({"name", "tensor", "dtype", "shape", "strides", "box", "swizzle", "l2_promotion"});
    if (map_names_.size() == kMaxTensorMaps)
      table.fail(fmt::format("more than {} tensor maps", kMaxTensorMaps));
    const std::string name = table["name"].text();
    check_new_name(table["name"], name, scope_, recipe_.buffers);
    if (std::ranges::count(map_names_, name) != 0) table["name"].fail("two tensor maps have this name");
    if (is_absent(table["tensor"].text())) {
      absent_maps_.push_back(name);
      return;
    }
    const std::size_t buffer = buffer_index(table["tensor"]);
    const TensorMapSpec map{
        buffer,
        table["dtype"] ? read_dtype(table["dtype"], scope_) : recipe_.buffers[buffer].dtype,
        table["shape"].exprs(scope_),
        strides(table["strides"]),
        table["box"].exprs(scope_),
        table["swizzle"].expr_or(0, scope_),
        table["l2_promotion"].expr_or(0, scope_)};
    if (map.shape.empty() || map.shape.size() > kMaxMapRank) table["shape"].fail("needs 1 to 5 extents");
    if (map.strides.size() + 1 != map.shape.size())
      table["strides"].fail("needs one entry fewer than `shape`");
    if (map.box.size() != map.shape.size()) table["box"].fail("needs as many entries as `shape`");
    map_names_.push_back(name);
    recipe_.maps.push_back(map);
  }

  void read_step(const Field& table) {
    Step step;
    if (table["clear"]) {
      table.allow({"clear", "when"});
      if (is_absent(table["clear"].text())) {
        recipe_.steps.push_back({.kind = Step::Kind::clear, .when = 0});
        return;
      }
      const std::size_t buffer = buffer_index(table["clear"]);
      if (recipe_.buffers[buffer].strided) table["clear"].fail("a strided tensor cannot be cleared");
      if (recipe_.buffers[buffer].use == Buffer::Use::input)
        table["clear"].fail("an input cannot be cleared");
      step = {.kind = Step::Kind::clear,
              .args = {{.kind = Arg::Kind::buffer, .value = static_cast<std::int64_t>(buffer)}}};
    } else if (table["host"]) {
      table.allow({"host", "create", "args", "when"});
      step = {.kind = Step::Kind::host,
              .name = function(table["host"]),
              .args = args(table["args"]),
              .create = args(table["create"])};
      if (!std::ranges::all_of(step.create, &Arg::is_fixed_by_shape)) {
        table["create"].fail(
            "takes only numbers, because tensors, strides and scalars change from call to call");
      }
    } else {
      table.allow(
          {"kernel", "args", "grid", "block", "cluster", "items", "smem", "threads", "when", "overlap"});
      step = {.name = function(table["kernel"]),
              .grid = triple(table["grid"]),
              .block = triple(table["block"]),
              .cluster = triple(table["cluster"]),
              .smem = table["smem"].expr_or(0, scope_),
              .threads = table["threads"].expr_or(0, scope_),
              .overlap = table["overlap"].flag(),
              .args = args(table["args"])};
      if (table["items"]) spread_items(table, step);
    }
    step.when = table["when"].expr_or(1, scope_);
    for (const Field& item : table["args"].items()) {
      if (step.when.constant() != 0 && item.type() == Field::Type::text &&
          std::ranges::count(absent_maps_, item.text()) != 0)
        item.fail("its tensor is absent for these traits, so the step needs a `when`");
    }
    if (recipe_.steps.size() == kMaxSteps) table.fail(fmt::format("more than {} steps", kMaxSteps));
    recipe_.steps.push_back(step);
  }

 private:
  bool is_absent(std::string_view name) const { return std::ranges::count(absent_, name) != 0; }

  // An absent tensor's strides are 0.
  Expr with_strides(const Field& field) const {
    return field.expr([&](std::string_view name) -> std::optional<Expr> {
      const std::size_t dot = name.find(".stride(");
      return dot != std::string_view::npos && is_absent(name.substr(0, dot)) ? Expr(0) : call_scope_(name);
    });
  }

  std::vector<Expr> strides(const Field& list) const {
    std::vector<Expr> exprs;
    for (const Field& item : list.items()) exprs.push_back(with_strides(item));
    return exprs;
  }

  std::size_t buffer_index(const Field& field) const {
    const auto found = std::ranges::find(recipe_.buffers, field.text(), &Buffer::name);
    if (found == recipe_.buffers.end()) field.fail("there is no tensor or workspace " + quote(field.text()));
    return found - recipe_.buffers.begin();
  }

  // The name goes into generated code, so it may hold nothing that could end the expression around it.
  static std::string function(const Field& field) {
    const std::string& name = field.text();
    const std::size_t open = std::min(name.find('<'), name.size());
    if (open == 0 || !made_of(name.substr(0, open), "_:") || !made_of(name.substr(open), "_:<>, +-*") ||
        std::ranges::count(name, '<') != std::ranges::count(name, '>') ||
        (open < name.size() && name.back() != '>')) {
      field.fail(quote(name) + " is not a name, or a template with simple arguments");
    }
    return name;
  }

  std::array<Expr, 3> triple(const Field& field) const {
    std::vector<Expr> exprs = field.exprs(scope_);
    if (field && (exprs.empty() || exprs.size() > 3)) field.fail("needs one to three expressions");
    exprs.resize(3, 1);
    return {exprs[0], exprs[1], exprs[2]};
  }

  // A GPU gets a thread for each item, and a CPU a few runs of items for each of its threads.
  void spread_items(const Field& table, Step& step) const {
    if (table["grid"] || table["block"]) table["items"].fail("takes the place of `grid` and `block`");
    Expr items = table["items"].expr(scope_);
    const Expr::Scope scope = [&](std::string_view name) -> std::optional<Expr> {
      if (name == "items") return items;
      return Expr::slot(recipe_.dims.size() +
                        static_cast<std::size_t>(name == "gpu" ? Limit::max_block : Limit::threads));
    };
    step.grid[0] = Expr::parse("min(ceil_div(items, 256), 65536) if gpu else min(items, 4 * threads)", scope);
    step.block[0] = Expr::parse("256 if gpu else 1", scope);
  }

  // "*NAME" stands for the items of a list.
  std::vector<Field> spliced(const Field& item) const {
    if (item.type() != Field::Type::text || !item.text().starts_with('*')) return {item};
    const std::string name = item.text().substr(1);
    const auto list = std::ranges::find(lists_, name, &Field::key);
    if (list == lists_.end()) item.fail("there is no [lists] name " + quote(name));
    return list->items();
  }

  std::vector<Arg> args(const Field& list) const {
    std::vector<Arg> parsed;
    for (const Field& item : list.items()) {
      for (const Field& each : spliced(item)) parsed.push_back(arg(each));
    }
    if (parsed.size() > kMaxArgs) list.fail(fmt::format("more than {} arguments", kMaxArgs));
    return parsed;
  }

  Arg arg(const Field& field) const {
    if (field.type() == Field::Type::text) {
      const auto buffer = std::ranges::find(recipe_.buffers, field.text(), &Buffer::name);
      if (buffer != recipe_.buffers.end())
        return {.kind = Arg::Kind::buffer, .value = buffer - recipe_.buffers.begin()};
      const auto map = std::ranges::find(map_names_, field.text());
      if (map != map_names_.end()) return {.kind = Arg::Kind::tensor_map, .value = map - map_names_.begin()};
      const auto scalar = std::ranges::find(recipe_.scalars, field.text(), &Recipe::Scalar::name);
      const bool null = is_absent(field.text()) || std::ranges::count(absent_maps_, field.text()) != 0;
      if ((null || scalar != recipe_.scalars.end()) && scope_(field.text()))
        field.fail(quote(field.text()) + " is the op's name for something else than this axis or [let]");
      if (scalar != recipe_.scalars.end())
        return {Arg::Kind::scalar, scalar->dtype, scalar - recipe_.scalars.begin()};
      if (null) return {Arg::Kind::null, DType::u64, 0};
    }
    if (field.type() == Field::Type::real)
      return {Arg::Kind::real, DType::f32, std::bit_cast<std::int64_t>(field.number())};
    if (field.type() != Field::Type::table) return {.value = with_strides(field)};

    field.allow({"type", "value"});
    const DType type = read_dtype(field["type"], scope_);
    const bool real = is_real(type);
    if (!real && !is_integer(type)) field["type"].fail("a scalar is an integer, f32 or f64");
    if (real && field["value"].type() == Field::Type::real) {
      return {Arg::Kind::real, type, std::bit_cast<std::int64_t>(field["value"].number())};
    }
    return {Arg::Kind::integer, type, with_strides(field["value"])};
  }

  std::vector<Field> lists_;
  const Expr::Scope& scope_;
  const Expr::Scope call_scope_;
  std::span<const std::string> absent_;
  Recipe& recipe_;
  std::vector<std::string> map_names_, absent_maps_;
};

}  // namespace

void read_steps(const Field& parent, const Expr::Scope& scope, std::span<const std::string> absent,
                Recipe& recipe) {
  StepReader reader(parent["lists"], scope, absent, recipe);
  for (const Field& table : parent["tensor_map"].items()) reader.read_map(table);
  for (const Field& table : parent["step"].items()) reader.read_step(table);
  if (recipe.steps.empty()) parent["step"].fail("is missing: there must be a step to run");
}

}  // namespace tilebook
