// A recipe as a book stores it: one record a line, fields parted by tabs, lists by semicolons.
//
//   dims     NAME;NAME...
//   require  EXPR
//   buffer   NAME  DTYPE  USE  WEIGHT  SHAPE
//   strided  BUFFER
//   scalar   NAME  DTYPE
//   map      BUFFER  DTYPE  SHAPE  STRIDES  BOX  SWIZZLE  PROMOTION
//   step     KIND  NAME  SYMBOL  WHEN  GRID  BLOCK  CLUSTER  SMEM  THREADS  OVERLAP
//   arg      KIND  DTYPE  EXPR      (of the step above; `create` has the same fields)
//   offset   BYTES                  (of the map or the arg above)
#include <algorithm>
#include <initializer_list>
#include <tilebook/error.hpp>

#include "variants/core/recipe.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

using Words = std::span<const std::string_view>;
constexpr std::string_view kUses[] = {"input", "output", "inout", "workspace"};
constexpr std::string_view kStepKinds[] = {"kernel", "host", "clear"};
constexpr std::string_view kArgKinds[] = {"buffer", "map", "integer", "real", "scalar", "null"};

void check(bool sound) {
  if (!sound) throw Error("a launch recipe is damaged, or comes from a newer Tilebook");
}

template <class Enum>
Enum read_word(Words words, std::string_view word) {
  const auto found = std::ranges::find(words, word);
  check(found != words.end());
  return static_cast<Enum>(found - words.begin());
}

class Reader {
 public:
  Recipe read(std::string_view text) {
    check(text.starts_with("dims\t"));
    for (const std::string_view line : split(text, '\n')) {
      fields_ = split(line, '\t');
      if (!line.empty()) read_record();
    }
    check(recipe_.scalars.size() <= kMaxScalars && recipe_.stride_names().size() <= kMaxStrides);
    // An input set's recipe has its seed as one more dimension.
    check(recipe_.dims.size() <= kMaxDims + 1 && recipe_.buffers.size() <= kMaxBuffers &&
          recipe_.maps.size() <= kMaxTensorMaps && recipe_.steps.size() <= kMaxSteps);
    for (const Step& step : recipe_.steps) {
      check(step.args.size() <= kMaxArgs && step.create.size() <= kMaxArgs);
      check(step.kind != Step::Kind::clear ||
            (step.args.size() == 1 && step.args[0].kind == Arg::Kind::buffer));
      check(std::ranges::all_of(step.create, &Arg::is_fixed_by_shape));
    }
    return std::move(recipe_);
  }

 private:
  bool is(std::string_view record, std::size_t fields) const {
    return fields_.size() == fields + 1 && fields_[0] == record;
  }

  void read_record() {
    if (is("dims", 1)) {
      for (const std::string_view name : split(fields_[1], ';')) recipe_.dims.emplace_back(name);
    } else if (is("require", 1)) {
      recipe_.require.push_back(expr(fields_[1]));
    } else if (is("buffer", 5)) {
      recipe_.buffers.push_back({std::string(fields_[1]), dtype(2), list(5),
                                 read_word<Buffer::Use>(kUses, fields_[3]), fields_[4] == "1"});
    } else if (is("strided", 1)) {
      Buffer& buffer = recipe_.buffers[index(expr(fields_[1]), recipe_.buffers.size())];
      check(!buffer.shape.empty());
      buffer.strided = has_strides_ = true;
    } else if (is("scalar", 2)) {
      recipe_.scalars.push_back({std::string(fields_[1]), dtype(2)});
    } else if (is("map", 7)) {
      const TensorMapSpec map{index(expr(fields_[1]), recipe_.buffers.size()),
                              dtype(2),
                              list(3),
                              list(4),
                              list(5),
                              expr(fields_[6]),
                              expr(fields_[7])};
      check(map.shape.size() <= kMaxMapRank && map.box.size() == map.shape.size() &&
            map.strides.size() + 1 == map.shape.size());
      recipe_.maps.push_back(map);
    } else if (is("offset", 1)) {
      check(recipe_.steps.empty() ? !recipe_.maps.empty() : !recipe_.steps.back().args.empty());
      (recipe_.steps.empty() ? recipe_.maps.back().offset : recipe_.steps.back().args.back().offset) =
          static_cast<std::int64_t>(index(expr(fields_[1]), INT64_MAX));
    } else if (is("step", 10)) {
      recipe_.steps.push_back({read_word<Step::Kind>(kStepKinds, fields_[1]), std::string(fields_[2]),
                               std::string(fields_[3]), expr(fields_[4]), triple(5), triple(6), triple(7),
                               expr(fields_[8]), expr(fields_[9]), fields_[10] == "1"});
    } else {
      check((is("arg", 3) || is("create", 3)) && !recipe_.steps.empty());
      const Arg arg{read_word<Arg::Kind>(kArgKinds, fields_[1]), dtype(2), expr(fields_[3])};
      if (arg.kind == Arg::Kind::buffer) index(arg.value, recipe_.buffers.size());
      if (arg.kind == Arg::Kind::tensor_map) index(arg.value, recipe_.maps.size());
      if (arg.kind == Arg::Kind::scalar) index(arg.value, recipe_.scalars.size());
      (fields_[0] == "arg" ? recipe_.steps.back().args : recipe_.steps.back().create).push_back(arg);
    }
  }

  Expr expr(std::string_view text) const {
    const Expr::Scope dims = Expr::scope_of(recipe_.dims);
    return has_strides_ ? Expr::parse(text, recipe_.with_strides(dims)) : Expr::parse(text, dims);
  }

  DType dtype(std::size_t field) const {
    const auto type = parse_dtype(fields_[field]);
    check(type.has_value());
    return *type;
  }

  std::vector<Expr> list(std::size_t field) const {
    std::vector<Expr> exprs;
    for (const std::string_view text : split(fields_[field], ';')) exprs.push_back(expr(text));
    return exprs;
  }

  std::array<Expr, 3> triple(std::size_t field) const {
    const std::vector<Expr> exprs = list(field);
    check(exprs.size() == 3);
    return {exprs[0], exprs[1], exprs[2]};
  }

  static std::size_t index(const Expr& value, std::size_t count) {
    const auto at = static_cast<std::size_t>(value.constant().value_or(-1));
    check(at < count);
    return at;
  }

  Recipe recipe_;
  bool has_strides_ = false;
  std::vector<std::string_view> fields_;
};

}  // namespace

std::string Recipe::format() const {
  std::vector<std::string> names = dims;
  if (const std::vector<std::string> strides = stride_names(); !strides.empty()) {
    names.resize(kFirstStrideSlot);
    names.insert(names.end(), strides.begin(), strides.end());
  }
  std::string text;
  const auto record = [&](std::initializer_list<std::string_view> fields) {
    text += join(fields, "\t") + "\n";
  };
  const auto list = [&](std::span<const Expr> exprs) {
    std::string items;
    for (const Expr& expr : exprs) items += (items.empty() ? "" : ";") + expr.format(names);
    return items;
  };
  const auto arguments = [&](std::string_view kind, const std::vector<Arg>& args) {
    for (const Arg& arg : args) {
      record({kind, kArgKinds[static_cast<int>(arg.kind)], dtype_name(arg.type), arg.value.format(names)});
      if (arg.offset != 0) record({"offset", std::to_string(arg.offset)});
    }
  };

  record({"dims", join(dims, ";")});
  for (const Expr& rule : require) record({"require", rule.format(names)});
  for (const Buffer& buffer : buffers) {
    record({"buffer", buffer.name, dtype_name(buffer.dtype), kUses[static_cast<int>(buffer.use)],
            buffer.weight ? "1" : "0", list(buffer.shape)});
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].strided) record({"strided", std::to_string(i)});
  }
  for (const Scalar& scalar : scalars) record({"scalar", scalar.name, dtype_name(scalar.dtype)});
  for (const TensorMapSpec& map : maps) {
    record({"map", std::to_string(map.buffer), dtype_name(map.dtype), list(map.shape), list(map.strides),
            list(map.box), map.swizzle.format(names), map.l2_promotion.format(names)});
    if (map.offset != 0) record({"offset", std::to_string(map.offset)});
  }
  for (const Step& step : steps) {
    record({"step", kStepKinds[static_cast<int>(step.kind)], step.name, step.symbol, step.when.format(names),
            list(step.grid), list(step.block), list(step.cluster), step.smem.format(names),
            step.threads.format(names), step.overlap ? "1" : "0"});
    arguments("arg", step.args);
    arguments("create", step.create);
  }
  return text;
}

Recipe Recipe::parse(std::string_view text) { return Reader().read(text); }

}  // namespace tilebook
