// Reads a family.toml.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"
#include "variants/manifest/common_keys.hpp"
#include "variants/manifest/manifest.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kMaxAxes = 64;
static_assert(kMaxDims + kLimitNames.size() + kMaxAxes <= kFirstStrideSlot);
constexpr int kMaxBases = 4;

bool looks_like_a_type(const std::string& name) {
  constexpr std::string_view kTypes[] = {"bool",  "char",   "short", "int",    "long",   "unsigned",
                                         "float", "double", "half",  "float2", "float4", "double2",
                                         "int2",  "int4",   "uint2", "uint4"};
  return !is_identifier(name) || name.ends_with("_t") || name.starts_with("__") ||
         std::ranges::find(kTypes, name) != std::end(kTypes);
}

class FamilyReader {
 public:
  FamilyReader(const Field& top, Family& family) : top_(top), family_(family), op_(*family.op) {}

  void read() {
    read_devices();
    if (family_.is_triton()) refuse_keys_that_triton_lacks();
    read_identity();
    family_.lets = op_.lets;
    family_.recipe = {.dims = op_.dims, .buffers = family_.layout->buffers, .scalars = op_.scalars};
    for (const Field& field : top_["axes"].entries()) read_axis(field);
    for (const Field& name : top_["runtime"].items()) axis_named(name).runtime = true;
    for (const Field& name : top_["types"].items()) {
      if (axis_named(name).kind < Axis::Kind::word) name.fail("only an axis of names can hold types");
      axis_named(name).kind = Axis::Kind::type;
    }
    read_lets(top_["let"], scope_, family_.recipe.buffers, family_.lets);
    for (const Field& table : top_["presets"].entries()) read_preset(table);
    reads_sms_ = false;  // a let counts only where it is used
    read_recipe();
    read_build();
    tie_to_sms();
    read_macros();
  }

 private:
  void read_devices() {
    constexpr std::string_view kBackends[] = {"cpu", "cuda", "hip"};
    std::set<std::string_view> backends;
    for (const Field& each : top_["backend"].items()) backends.insert(kBackends[each.one_of(kBackends)]);
    if (backends.empty()) top_["backend"].fail("is missing");
    family_.backend = *backends.begin();
    family_.any_gpu = backends.size() > 1;
    if (const Field compiler = top_["compiler"]) {
      if (family_.backend == "cpu")
        compiler.fail("is for GPU families; TILEBOOK_CXX names the CPU's compiler");
      using Names = std::vector<std::string_view>;
      const Names names =
          family_.backend == "cuda" ? Names{"nvrtc", "nvcc", "triton"} : Names{"hiprtc", "hipcc", "triton"};
      if (compiler.one_of(names) != 0) family_.compiler = compiler.text();
    }
    if (family_.any_gpu && !family_.is_triton())
      top_["backend"].fail("only a Triton family has several; for others write a [family.NAME] for each");
    for (const Field& arch : top_["arch"].items()) {
      const bool cuda = family_.any_gpu ? !arch.text().starts_with("gfx") : family_.backend == "cuda";
      const char* prefix = cuda ? "sm_" : family_.backend == "cpu" ? "" : "gfx";
      if (!arch.identifier().starts_with(prefix))
        arch.fail(fmt::format("a {} architecture starts with {}", family_.backend, prefix));
      if (cuda && !is_cuda_arch(arch.text()))
        arch.fail("a cuda architecture is written as sm_80, sm_90a or sm_100f");
      family_.arch.push_back(arch.text());
    }
    family_.by_default =
        top_["default"].expr_or(1, [](std::string_view name) { return device_limit(name, 0); });
  }

  void refuse_keys_that_triton_lacks() const {
    for (const char* key :
         {"options", "host_source", "libraries", "toolkit", "types", "macros", "tensor_map"}) {
      if (top_[key]) top_[key].fail("is not for a Triton family");
    }
    for (const Field& step : top_["step"].items()) {
      for (const char* key : {"host", "block", "cluster", "smem", "items", "threads"}) {
        if (step[key]) step[key].fail("is not for a Triton family, whose compiler works the launch out");
      }
    }
  }

  void read_identity() {
    family_.description = top_["description"].text_or("");
    if (top_["role"]) family_.role = static_cast<Role>(top_["role"].one_of(kRoleNames));

    std::vector<std::string_view> layouts;
    layouts.reserve(op_.layouts.size());
    for (const auto& [name, layout] : op_.layouts) layouts.push_back(name);
    family_.layout =
        &op_.layouts.at(std::string(top_["layout"] ? layouts[top_["layout"].one_of(layouts)] : "plain"));
    if (family_.layout->baseline && family_.role == Role::candidate)
      top_["layout"].fail("is for baselines only");
    if (family_.role == Role::reference && family_.layout->name != "plain")
      top_["layout"].fail("a reference reads plain tensors");

    if (top_["tolerance"] && family_.role != Role::baseline)
      top_["tolerance"].fail("only a baseline may have its own");
    if (family_.role == Role::reference && op_.has_own_reference())
      top_["role"].fail(op_.name + " has a [reference] already");
    if (top_["tolerance"]) top_["tolerance"].allow({"rtol", "atol"});
    family_.tolerance = top_["tolerance"] ? read_tolerance(top_["tolerance"]) : op_.tolerance;
    family_.large = top_["large"].flag();
  }

  void read_axis(const Field& field) {
    check_new_name(field, field.key(), scope_, family_.recipe.buffers);
    if (family_.axes.size() == kMaxAxes) field.fail(fmt::format("more than {} axes", kMaxAxes));
    Axis axis = read_values(field, family_.is_triton());
    if (axis.kind == Axis::Kind::word && !family_.is_triton()) {
      const bool types = std::ranges::all_of(axis.texts, looks_like_a_type) ||
                         !std::ranges::all_of(axis.texts, is_identifier);
      axis.kind = types ? Axis::Kind::type : Axis::Kind::word;
    }
    family_.axes.push_back(axis);
  }

  Axis& axis_named(const Field& name) {
    const auto axis = std::ranges::find(family_.axes, name.text(), &Axis::name);
    if (axis == family_.axes.end()) name.fail("there is no axis " + quote(name.text()));
    return *axis;
  }

  void read_preset(const Field& table) {
    std::vector<std::string> settings;
    const Field like = table["like"];
    const bool derived = like && std::ranges::count(family_.axes, "like", &Axis::name) == 0;
    if (derived) {
      const auto other = family_.presets.find(like.text());
      if (other == family_.presets.end()) like.fail("there is no earlier preset " + quote(like.text()));
      for (std::size_t i = 0; i < family_.axes.size(); ++i) {
        const Axis& axis = family_.axes[i];
        if (!table[axis.name]) settings.push_back(axis.name + "=" + axis.texts[other->second[i]]);
      }
    }
    for (const Field& setting : table.entries()) {
      if (!derived || setting.key() != "like")
        settings.push_back(setting.key() + "=" + value_text(setting, family_.is_triton()));
    }
    table.blame([&] { family_.presets[table.key()] = parse_params(family_, join(settings, ",")); });
  }

  void require(const Expr& rule, const Field& source) {
    family_.recipe.require.push_back(rule);
    family_.require_places.push_back(source.where());
  }

  void read_recipe() {
    Recipe& recipe = family_.recipe;
    for (const Expr& rule : op_.require) require(rule, top_["op"]);
    for (const Expr& rule : family_.layout->packer.recipe.require) require(rule, top_["layout"]);
    for (const Field& rule : top_["require"].items()) require(rule.expr(scope_), rule);
    family_.needs_sms = reads_sms_;
    for (const Field& rule : top_["offer"].items())
      family_.offer.emplace_back(rule.expr(scope_), rule.where());
    reads_sms_ = false;  // an offer changes no launch
    for (const Field& table : top_["workspace"].items()) {
      table.allow({"name", "dtype", "shape"});
      Buffer workspace = read_buffer(table, scope_, recipe.buffers);
      workspace.use = Buffer::Use::workspace;
      recipe.buffers.push_back(workspace);
    }
    read_steps(top_, scope_, op_.absent, recipe);

    const std::vector<Field> tables = top_["step"].items();
    for (std::size_t i = 0; i < tables.size(); ++i) {
      if (family_.backend != "cpu") {
        require_within_limits(tables[i], recipe.steps[i]);
        continue;
      }
      for (const char* key : {"block", "cluster", "smem", "overlap"}) {
        if (tables[i][key]) tables[i][key].fail("is for GPU families");
      }
    }
  }

  void require_within_limits(const Field& table, const Step& step) {
    const auto rule = [&](const char* key, const std::string& condition) {
      if (!table[key]) return;
      const std::string text =
          table["when"] ? fmt::format("not ({}) or {}", step.when.text(), condition) : condition;
      require(Expr::parse(text, scope_), table[key]);
    };
    const auto product = [](const std::array<Expr, 3>& extents) {
      std::vector<std::string> factors;
      for (const Expr& extent : extents) {
        if (!extent.text().empty()) factors.push_back("(" + extent.text() + ")");
      }
      return join(factors, " * ");
    };
    rule("block", product(step.block) + " <= device.max_block");
    rule("cluster", product(step.cluster) + " <= device.max_cluster");
    rule("smem", "(" + step.smem.text() + ") <= device.smem");
    for (const Expr& extent : {step.grid[1], step.grid[2]}) {
      if (!extent.text().empty()) rule("grid", "(" + extent.text() + ") <= 65535");
    }
  }

  // Compile-time expressions may use only what is compiled in.
  void check_compile_time(const Field& field, const Expr& expr) const {
    for (std::size_t dim = 0; dim < op_.dims.size(); ++dim) {
      if (expr.uses(dim) && std::ranges::count(family_.specialize, dim) == 0) {
        field.fail(fmt::format("depends on {}, which is not in `specialize`", op_.dims[dim]));
      }
    }
    for (std::size_t i = 0; i < family_.axes.size(); ++i) {
      if (family_.axes[i].runtime && expr.uses(family_.first_axis_slot() + i)) {
        field.fail(fmt::format("depends on {}, which is in `runtime`", family_.axes[i].name));
      }
    }
  }

  void read_build() {
    const auto has = [&](Step::Kind kind) {
      return std::ranges::count(family_.recipe.steps, kind, &Step::kind) != 0;
    };
    if (has(Step::Kind::kernel) || top_["source"]) family_.source = top_["source"].path();
    if (has(Step::Kind::host) || top_["host_source"]) family_.host_source = top_["host_source"].path();
    if (const Field toolkit = top_["toolkit"]) {
      if (family_.backend != "cuda") toolkit.fail("is for CUDA families");
      const auto release = toolkit.type() == Field::Type::text ? parse_release(toolkit.text()) : std::nullopt;
      if (!release) toolkit.fail("is a release of CUDA in quotes, such as \"12.4\"");
      family_.toolkit = release.value_or(Release{});
    }
    for (const Field& folder : top_["include"].items()) family_.include.push_back(folder.path());
    for (const Field& library : top_["libraries"].items()) {
      if (library.text().empty() || !made_of(library.text(), "_+-.:"))
        library.fail("is a library's name as -l takes it");
      family_.libraries.push_back(library.text());
    }
    const std::vector<std::string_view> dims(op_.dims.begin(), op_.dims.end());
    for (const Field& dim : top_["specialize"].items()) family_.specialize.push_back(dim.one_of(dims));
    for (const Field& name : top_["constants"].items()) {
      if (std::ranges::count(family_.axes, name.text(), &Axis::name) != 0) continue;  // it was a base's let
      if (!family_.lets.contains(name.text())) name.fail("there is no [let] name " + quote(name.text()));
      check_compile_time(name, family_.lets.at(name.text()));
      family_.constants.push_back(name.text());
    }
    for (const Field& item : top_["options"].items()) {
      const bool conditional = item.type() == Field::Type::table;
      Options options;
      if (conditional) {
        item.allow({"when", "flags"});
        options.when = item["when"].expr_or(1, scope_);
        check_compile_time(item["when"], options.when);
      }
      for (const Field& flag : (conditional ? item["flags"] : item).items())
        options.flags.push_back(flag.text());
      family_.options.push_back(options);
    }
  }

  // A kernel that is sized by the number of SMs may count on it, as one with a barrier across its grid does.
  void tie_to_sms() {
    for (const std::string& name : family_.constants) scope_(name);
    const bool any_sms = top_["any_sms"].flag();
    if (any_sms && family_.needs_sms) top_["any_sms"].fail("cannot be true where `require` reads device.sms");
    family_.needs_sms = (family_.needs_sms || reads_sms_) && !any_sms && family_.backend != "cpu";
  }

  void read_macros() {
    std::vector<std::string> names;
    for (const Axis& axis : family_.axes) {
      if (!axis.runtime) names.push_back(axis.name);
    }
    for (const Trait& trait : op_.traits) names.push_back(trait.axis.name);
    const Field macros = top_["macros"];
    if (macros.type() == Field::Type::boolean) {
      if (macros.flag()) family_.macros = names;
      return;
    }
    names.insert(names.end(), family_.constants.begin(), family_.constants.end());
    for (const std::size_t dim : family_.specialize) names.push_back(op_.dims[dim]);
    for (const Field& name : macros.items()) {
      if (std::ranges::count(names, name.text()) == 0)
        name.fail(quote(name.text()) + " is not compiled in; the source gets " +
                  (names.empty() ? "no name" : join(names, ", ")));
      family_.macros.push_back(name.text());
    }
  }

  const Field& top_;
  Family& family_;
  const Op& op_;
  bool reads_sms_ = false;
  const Expr::Scope scope_ = [this](std::string_view name) {
    std::optional<Expr> meaning = family_.lookup(name);
    reads_sms_ |= meaning && meaning->uses(op_.dims.size() + static_cast<std::size_t>(Limit::sms));
    return meaning;
  };
};

void check_keys(const Field& table) {
  check_format(table);
  table.allow({"format",  "name",      "description", "op",        "backend",    "arch",        "role",
               "layout",  "tolerance", "source",      "include",   "options",    "host_source", "libraries",
               "require", "offer",     "specialize",  "runtime",   "constants",  "types",       "axes",
               "let",     "lists",     "presets",     "workspace", "tensor_map", "step",        "compiler",
               "base",    "large",     "toolkit",     "family",    "macros",     "default",     "any_sms"});
}

Field overlaid(Field under, const Field& over) {
  for (const Field& axis : over["axes"].entries()) under.erase("let", axis.key());
  under.overlay(over, {"require", "offer"});
  return under;
}

Field with_base(const Field& top, int depth = 0) {
  const Field link = top["base"];
  if (!link) return top;
  if (depth == kMaxBases) link.fail(fmt::format("more than {} bases, or a loop of them", kMaxBases));
  const Field base = Field::load(link.path());
  check_keys(base);
  return overlaid(with_base(base, depth + 1), top);
}

}  // namespace

void read_families(const std::filesystem::path& file,
                   const std::function<const Op&(std::string_view)>& find_op,
                   const std::function<void(const Family&)>& add) {
  const auto read = [&](const Field& keys, const std::string& name, const Field& name_place) {
    Family family{.name = name, .manifest = file};
    const std::string op = keys["op"].text();
    keys["op"].blame([&] { family.op = &find_op(op); });
    FamilyReader(keys, family).read();
    name_place.blame([&] { add(family); });
  };
  const Field top = Field::load(file);
  check_keys(top);
  const std::vector<Field> tables = top["family"].entries();
  if (tables.empty() || top["name"]) {
    const Field keys = with_base(top);
    read(keys, keys["name"].identifier(), top["name"]);
  }
  for (const Field& table : tables) {
    if (!is_identifier(table.key()))
      table.fail("must be made of letters, digits and _, and start with no digit");
    check_keys(table);
    if (table["name"]) table["name"].fail("the table's own key is the family's name");
    if (table["family"]) table["family"].fail("a family holds no families");
    try {
      read(with_base(overlaid(top, table)), table.key(), table);
    } catch (const Error& error) {
      // The line may be a shared one that is wrong for this family alone.
      throw Error(fmt::format("{} (in family {})", error.what(), table.key()));
    }
  }
}

}  // namespace tilebook
