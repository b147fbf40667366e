// One file with the winners' kernels, packing, launch code and dispatch.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "db/lookup/signature.hpp"
#include "reports/export/code.hpp"
#include "reports/export/embed.hpp"
#include "reports/export/export.hpp"
#include "reports/export/support.hpp"
#include "variants/core/target.hpp"
#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

using detail::ProgramRow;

constexpr std::string_view kFile = R"code(// @OP@ for @DEVICE@, as Tilebook tuned it. It needs no Tilebook.
// @SUMMARY@.
//
//     @COMPILER@ @FLAGS@ -c THIS_FILE
//
// Link it and declare these, or include it in one source file. Tensors are dense, row-major and aligned to 16 bytes.
// A shape that no variant takes and a failed launch throw std::runtime_error.
//
//     namespace @NAMESPACE@ {
//     using Size = long long;
@DECLARATIONS@//     }
//
@TENSORS@
@PROLOGUE@@SOURCES@#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>
#ifdef _OPENMP
#include <omp.h>
#endif
@DISPATCH@
namespace @NAMESPACE@ {
namespace detail {

struct Dims {
  Size x, y, z;
};

@SUPPORT@
// Each part of a workspace starts at a multiple of 256 bytes, wherever the whole does.
constexpr Size padded(Size bytes) { return round_up(bytes, 256); }

inline void* take(void*& workspace, Size bytes) {
  if (workspace == nullptr && bytes != 0) throw std::runtime_error("@OP@: this shape needs a workspace");
  const Size start = padded(Size(reinterpret_cast<std::uintptr_t>(workspace)));
  workspace = reinterpret_cast<void*>(start + bytes);
  return reinterpret_cast<void*>(start);
}

inline int variant_for(@PARAMETERS@) {
  const Choice choice = best(@ARGUMENTS@);
  if (!choice) throw std::runtime_error("@OP@: no variant takes the shape " + @SHAPE_TEXT@);
  return choice.index;
}

}  // namespace detail

@DEFINITIONS@}  // namespace @NAMESPACE@
)code";

// CUtensorMapDataType, as the launch library chooses it.
int map_type(DType type) {
  if (type == DType::f16) return 6;
  if (type == DType::bf16) return 9;
  if (type == DType::e2m1) return 13;
  const int bits = dtype_bits(type);
  return bits == 64 ? 4 : bits / 16;
}

std::string for_a_shell(std::vector<std::string> words) {
  for (std::string& word : words) {
    if (made_of(word, "_-+=,./:@")) continue;
    std::ranges::replace(word, '\'', '_');  // as `comment_text` does with other quotes
    word = "'" + word + "'";
  }
  return join(words, " ");
}

struct LanguageTexts {
  std::string_view compiler, prologue, support, stream_type;
};

// In the order of Language.
constexpr LanguageTexts kLanguages[] = {{"c++", "", kCpuSupport, ""},
                                        {"nvcc", kCudaIncludes, kCudaSupport, "cudaStream_t"},
                                        {"hipcc", kHipPrologue, kHipSupport, "hipStream_t"}};

TunedFlags flags_of(const detail::TableVariant& variant, bool cpu) {
  const detail::ShortlistRow& row = variant.row();
  TunedFlags flags(row.name.text(), row.program->options, cpu);
  if (!Embedder::includes_a_library(*row.program, flags)) flags.folders.clear();
  return flags;
}

void refuse_scalars_and_strides(const detail::Signature& signature, const std::string& op) {
  std::vector<std::string> refused;
  refused.reserve(signature.scalars.size());
  for (const Recipe::Scalar& scalar : signature.scalars) refused.push_back("the scalar " + scalar.name);
  for (const Buffer& tensor : signature.tensors) {
    if (tensor.strided) refused.push_back("the strides of " + tensor.name);
  }
  if (!refused.empty()) {
    throw Error(fmt::format("this export cannot pass {} to {}; use --format header, or launch from the book",
                            join(refused, ", "), op));
  }
}

class SourceWriter {
 public:
  // The file holds the plan's variants that have these indices.
  SourceWriter(const ExportPlan& plan, std::vector<std::size_t> held)
      : plan_(plan),
        held_(std::move(held)),
        section_(plan.section()),
        signature_(plan.data()),
        code_(section_.dims),
        language_(export_language(plan)),
        cpu_(language_ == Language::cpp) {
    refuse_scalars_and_strides(signature_, section_.op);
  }

  SourceExport write() {
    write_packing();
    write_takes();
    write_workspace();
    write_run();
    const TunedFlags flags = merged_flags();
    SourceExport result{.flags = command_line(flags)};
    const LanguageTexts& texts = kLanguages[static_cast<int>(language_)];
    const bool streams = !plan_.default_stream;
    const std::string support =
        fill_in(texts.support,
                {{"OP", section_.op},
                 {"THREADS", std::to_string(detail::units_of(section_.device))},
                 {"STREAM_MEMBER", streams ? "  void* stream;\n" : ""},
                 {"STREAM", streams ? fmt::format("static_cast<{}>(stream)", texts.stream_type) : "nullptr"},
                 {"OVERLAP", std::string(streams ? kCudaOverlap : "")}});
    result.text = fill_in(
        kFile, {{"NAMESPACE", export_namespace(plan_)},
                {"OP", section_.op},
                {"DEVICE", comment_text(section_.device)},
                {"SUMMARY", plan_.summary},
                {"COMPILER", std::string(texts.compiler)},
                {"FLAGS", comment_text(for_a_shell(result.flags))},
                {"DECLARATIONS", declarations_},
                {"TENSORS", describe_tensors()},
                {"PROLOGUE", fill_in(texts.prologue, {{"NAMESPACE", export_namespace(plan_)}})},
                {"DISPATCH", export_dispatch(plan_)},
                {"SUPPORT", support},
                {"PARAMETERS", code_.parameters()},
                {"ARGUMENTS", code_.arguments()},
                {"SHAPE_TEXT", "std::to_string(" + join(code_.dims(), ") + 'x' + std::to_string(") + ")"},
                {"SOURCES", embedder_.sources(export_namespace(plan_), flags)},
                {"DEFINITIONS", definitions_}});
    return result;
  }

 private:
  void define(const std::string& result, const std::string& name, const std::string& parameters,
              const std::string& body) {
    declarations_ += fmt::format("//     {} {}({});\n", result, name, parameters);
    std::string unused;
    for (const std::string_view parameter : split(parameters, ','))
      unused += fmt::format(" (void){};", parameter.substr(parameter.rfind(' ') + 1));
    // Declared so that they hide the functions of the same names in CUDA and the C library.
    definitions_ += fmt::format(
        "{} {}({}) {{\n  using namespace detail;\n  using detail::abs, detail::min, detail::max;\n "
        "{}\n{}}}\n\n",
        result, name, parameters, unused, body);
  }

  // A function that launches. Its `body` has `steps` to do that with.
  void define_launching(const std::string& name, const std::string& pointers, const std::string& body) {
    define("void", name, pointers + code_.parameters() + (plan_.default_stream ? "" : ", void* stream"),
           (cpu_ || plan_.default_stream ? "  Steps steps;\n" : "  Steps steps{stream};\n") + body);
  }

  static std::string pointers(const std::vector<Buffer>& buffers) {
    std::string text;
    for (const Buffer& buffer : buffers)
      text += fmt::format("{}void* {}, ", buffer.use == Buffer::Use::input ? "const " : "",
                          safe_name(buffer.name));
    return text;
  }

  std::string argument(const Recipe& recipe, const Arg& arg) const {
    if (arg.kind >= Arg::Kind::integer) return code_.scalar(arg);
    const auto index = static_cast<std::size_t>(arg.value.evaluate({}));
    if (arg.kind == Arg::Kind::buffer) return safe_name(recipe.buffers[index].name);
    const TensorMapSpec& map = recipe.maps[index];
    return fmt::format("tensor_map({}, {}, {}, {}, {}, {}, {}, {})",
                       safe_name(recipe.buffers[map.buffer].name), map_type(map.dtype), map.shape.size(),
                       code_.list(map.shape), code_.list(map.strides), code_.list(map.box),
                       code_.expr(map.swizzle), code_.expr(map.l2_promotion));
  }

  std::string launch(const Recipe& recipe, const Step& step, const std::string& kernel,
                     const std::string& indent) {
    std::vector<std::string> args;
    std::ranges::transform(step.args, std::back_inserter(args),
                           [&](const Arg& arg) { return argument(recipe, arg); });
    if (step.kind == Step::Kind::clear) {
      return fmt::format("steps.clear({}, {});", args.front(),
                         code_.bytes(recipe.buffers[step.args.front().value.evaluate({})]));
    }
    const std::string rest = args.empty() ? "" : ",\n" + indent + "    " + join(args, ", ");
    if (cpu_)
      return fmt::format("steps.launch({}, {}, {}{});", kernel, code_.list(step.grid),
                         code_.expr(step.threads), rest);
    if (language_ == Language::hip) {
      return fmt::format("steps.launch({}, {}, {}, {}{});", kernel, code_.list(step.grid),
                         code_.list(step.block), code_.expr(step.smem), rest);
    }
    // Overlap came with sm_90.
    const bool overlap = step.overlap && !plan_.default_stream && arch_matches("sm_90", section_.arch);
    return fmt::format("steps.launch<{}>({}, {}, {}, {}, {}, {}{});", sites_++, kernel, code_.list(step.grid),
                       code_.list(step.block), code_.list(step.cluster), code_.expr(step.smem), overlap,
                       rest);
  }

  std::string steps_of(const ProgramRow& program, const Recipe& recipe, const TunedFlags& flags,
                       const std::string& indent) {
    if (const auto host = std::ranges::find(recipe.steps, Step::Kind::host, &Step::kind);
        host != recipe.steps.end()) {
      throw Error(
          fmt::format("a winner runs the host step {}, whose source and libraries a book does not keep; use "
                      "tilebook::launch for it",
                      quote(host->name)));
    }
    if (program.source.empty() && !program.binary.empty())
      throw Error(plan_.data().path() + " lacks the source of a winner");
    const std::vector<std::string> kernels = embedder_.add(program, recipe, flags);
    std::string text;
    for (std::size_t i = 0; i < recipe.steps.size(); ++i) {
      const Step& step = recipe.steps[i];
      text += indent + (step.when.constant() ? "" : "if (" + code_.operand(step.when) + " != 0) ") +
              launch(recipe, step, kernels[i], indent) + '\n';
    }
    return text;
  }

  void write_packing() {
    if (signature_.packer_row == nullptr) return;
    std::string body;
    for (const Expr& rule : signature_.packer.require) {
      body +=
          fmt::format("  if ({} == 0) throw std::runtime_error(\"{}: the layout cannot take this shape\");\n",
                      code_.operand(rule), section_.op);
    }
    for (const Buffer& buffer : signature_.packer.buffers) {
      if (buffer.is_read()) continue;
      define("std::size_t", buffer.name + "_size", code_.parameters(),
             "  return " + code_.bytes(buffer) + ";\n");
      body += fmt::format("  steps.clear({}, {});\n", safe_name(buffer.name), code_.bytes(buffer));
    }
    // A packer is written for every back end, so it depends on no instruction set.
    TunedFlags flags("the layout " + section_.layout, signature_.packer_row->options, cpu_);
    flags.instructions.clear();
    body += steps_of(*signature_.packer_row, signature_.packer, flags, "  ");
    define_launching("pack", pointers(signature_.packer.buffers), body);
  }

  // `statements` gives those of one variant.
  template <class Statements>
  std::string dispatch(const std::string& when_empty, const Statements& statements) const {
    std::string text = fmt::format("  if ({} == 0) {}\n  switch (variant_for({})) {{\n",
                                   code_.dims()[section_.dynamic], when_empty, code_.arguments());
    for (const std::size_t i : held_) {
      const detail::ShortlistRow& row = plan_.variants[i]->row();
      text +=
          fmt::format("    case {}: {{  // {}\n{}    }}\n", i,
                      comment_text(row.name.family + ":" + row.name.params), statements(*plan_.variants[i]));
    }
    if (held_.size() < plan_.variants.size())
      text += fmt::format("    default: throw std::runtime_error(\"{}: another file takes this shape\");\n",
                          section_.op);
    return text + "  }\n";
  }

  void write_takes() {
    std::string labels;
    for (const std::size_t i : held_) labels += fmt::format("    case {}:\n", i);
    define("bool", "takes", code_.parameters(),
           fmt::format("  switch (best({}).index) {{\n{}      return true;\n  }}\n  return {} == 0;\n",
                       code_.arguments(), labels, code_.dims()[section_.dynamic]));
  }

  std::span<const Buffer> workspaces(const detail::TableVariant& variant) const {
    return std::span(variant.recipe().buffers).subspan(signature_.tensors.size());
  }

  void write_workspace() {
    const auto sum = [&](const detail::TableVariant& variant) {
      std::string text = workspaces(variant).empty() ? "0" : "256";
      for (const Buffer& buffer : workspaces(variant))
        text += " + detail::padded(" + code_.bytes(buffer) + ")";
      return "      return " + text + ";\n";
    };
    define("std::size_t", "workspace_bytes", code_.parameters(),
           dispatch("return 0;", sum) + "  return 0;\n");
  }

  void write_run() {
    const auto run = [&](const detail::TableVariant& variant) {
      std::string text;
      for (const Buffer& buffer : workspaces(variant)) {
        text += fmt::format("      [[maybe_unused]] void* const {} = take(workspace, {});\n",
                            safe_name(buffer.name), code_.bytes(buffer));
      }
      return text + steps_of(*variant.row().program, variant.recipe(), flags_of(variant, cpu_), "      ") +
             "      return;\n";
    };
    define_launching("run", pointers(signature_.tensors) + "void* workspace, ", dispatch("return;", run));
  }

  std::string describe_tensors() const {
    std::string text;
    const auto describe = [&](const Buffer& buffer, std::string_view role) {
      text += fmt::format("// {}: {} {}, {}\n", safe_name(buffer.name), dtype_name(buffer.dtype),
                          code_.list(buffer.shape), role);
    };
    for (const Buffer& buffer : signature_.packer.buffers) {
      if (buffer.is_read()) describe(buffer, "plain, for pack");
    }
    for (const Buffer& buffer : signature_.tensors) {
      const bool packed = std::ranges::count(signature_.packer.buffers, buffer.name, &Buffer::name) != 0;
      describe(buffer, packed ? "made by pack in " + buffer.name + "_size bytes, in the layout " +
                                    comment_text(section_.layout)
                       : buffer.is_result() ? "a result"
                                            : "an input");
    }
    return text;
  }

  TunedFlags merged_flags() const {
    std::vector<TunedFlags> each;
    std::ranges::transform(held_, std::back_inserter(each),
                           [&](std::size_t i) { return flags_of(*plan_.variants[i], cpu_); });
    TunedFlags merged = merge_flags(each);
    // A packer that only moves integers does the same under any options for the optimizer.
    const bool reals = std::ranges::any_of(signature_.packer.buffers, [](const Buffer& buffer) {
      return !is_integer(buffer.dtype) && dtype_bits(buffer.dtype) > 8;
    });
    for (const Flag& flag : merged.others) {
      const std::string& word = flag.words[0];
      const auto has = [&](std::string_view part) { return word.find(part) != std::string::npos; };
      const bool changes_types = std::ranges::any_of(split("signed-char short-enums pack-struct", ' '), has);
      const bool changes_reals =
          std::ranges::any_of(split("math Ofast ftz fmad prec fp- signed-zeros", ' '), has);
      if (signature_.packer_row != nullptr && (changes_types || (reals && changes_reals))) {
        throw Error(
            fmt::format("{} was tuned with {} and the packer of the layout {} without, but one file has one "
                        "set of options; use --format header or tilebook::launch",
                        merged.name, word, section_.layout));
      }
    }
    return merged;
  }

  std::vector<std::string> command_line(const TunedFlags& flags) const {
    std::vector<std::string> words = {"-std=c++20", "-O3"};
    words.push_back(cpu_ ? "-fopenmp"
                    : language_ == Language::hip
                        ? "--offload-arch=" + section_.arch
                        : fmt::format("-gencode=arch=compute_{0},code=sm_{0}",
                                      section_.arch.substr(section_.arch.find('_') + 1)));
    for (const std::vector<Flag>& part : {flags.instructions, flags.others, flags.folders})
      std::ranges::copy(flag_words(part), std::back_inserter(words));
    return words;
  }

  const ExportPlan& plan_;
  std::vector<std::size_t> held_;
  const detail::Section& section_;
  detail::Signature signature_;
  CppWriter code_;
  Language language_;
  bool cpu_;
  Embedder embedder_;
  std::string declarations_;
  std::string definitions_;
  int sites_ = 0;
};

}  // namespace

Language export_language(const ExportPlan& plan) {
  const detail::Section& section = plan.section();
  if (section.backend == "cpu") return Language::cpp;
  if (made_of(section.arch, "_") && section.arch.starts_with("sm_")) return Language::cuda;
  if (made_of(section.arch, "") && section.arch.starts_with("gfx")) return Language::hip;
  throw Error(
      fmt::format("source is exported for CPUs, CUDA and HIP, not for {}; --format header serves any device",
                  quote(section.arch)));
}

SourceExport export_source(const ExportPlan& plan) {
  std::vector<std::size_t> all(plan.variants.size());
  std::iota(all.begin(), all.end(), 0);
  return SourceWriter(plan, all).write();
}

std::vector<SourceExport> export_sources(const ExportPlan& plan) {
  std::map<std::vector<std::string>, std::vector<std::size_t>> by_options;
  for (std::size_t i = 0; i < plan.variants.size(); ++i)
    by_options[flag_words(flags_of(*plan.variants[i], export_language(plan) == Language::cpp).others)]
        .push_back(i);
  std::vector<SourceExport> files;
  files.reserve(by_options.size());
  for (const auto& [options, held] : by_options) files.push_back(SourceWriter(plan, held).write());
  return files;
}

}  // namespace tilebook::reports
