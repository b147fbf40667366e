#include <algorithm>
#include <cctype>
#include <map>
#include <tilebook/error.hpp>

#include "tuner/shapes/readers.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::size_t kLongestRecord = 1 << 16;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool holds(std::string_view text, std::string_view part) { return text.find(part) != kNone; }

std::string_view strip(std::string_view text, std::string_view marks) {
  const std::size_t first = text.find_first_not_of(marks);
  return first == kNone ? std::string_view() : text.substr(first, text.find_last_not_of(marks) - first + 1);
}

std::vector<std::string_view> words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> found;
  for (std::size_t at = 0; (at = text.find_first_not_of(separators, at)) != kNone;
       at += found.back().size()) {
    found.push_back(text.substr(at, text.find_first_of(separators, at) - at));
  }
  return found;
}

/// BLAS is column-major, so a row-major caller's M and N arrive swapped.
void add_blas_call(ShapeCollector& shapes, std::string_view m, std::string_view n, std::string_view k,
                   std::string_view batch) {
  shapes.add_gemm(parse_size(n), parse_size(m), parse_size(k), parse_size(batch));
}

/// `GemmTunableOp_Half_TN,tn_m_n_k_B_batch_ld_...,solution,time`
void read_tunable_op(std::string_view line, ShapeCollector& shapes) {
  for (const std::string_view cell : words(line, ",;| \t\"")) {
    const std::vector<std::string_view> parts = split(cell, '_');
    if (parts.size() < 4 || parts[0].size() != 2 || parts[0].find_first_not_of("nt") != kNone) continue;
    add_blas_call(shapes, parts[1], parts[2], parts[3], parts.size() > 5 && parts[4] == "b" ? parts[5] : "1");
    return;
  }
  throw Error("a TunableOp line needs a signature such as tn_4096_512_4096");
}

bool is_bench_command(std::string_view line) {
  return holds(line, "hipblaslt-bench") || holds(line, "rocblas-bench");
}

/// `hipblaslt-bench -m 1280 -n 8 -k 5120 ...`; a grouped GEMM repeats the three.
void read_bench_command(std::string_view line, ShapeCollector& shapes) {
  const std::vector<std::string_view> args = words(line, " \t=\"\\");
  const auto values = [&](std::string_view brief, std::string_view full) {
    std::vector<std::string_view> found;
    for (std::size_t i = 0; i + 1 < args.size(); ++i) {
      if (args[i] == brief || args[i] == full) found.push_back(args[i + 1]);
    }
    return found;
  };
  const auto m = values("-m", "--sizem"), n = values("-n", "--sizen"), k = values("-k", "--sizek");
  const auto batch = values("--batch", "--batch_count");
  if (m.empty() || m.size() != n.size() || m.size() != k.size())
    throw Error("a bench command needs -m, -n and -k");
  for (std::size_t i = 0; i < m.size(); ++i)
    add_blas_call(shapes, m[i], n[i], k[i], i < batch.size() ? batch[i] : "1");
}

/// `m: 4; n: 2880; k: 512`, `M=4 N=2880 K=512`, or a YAML or JSON mapping. False if it names no dimension.
bool read_record(std::string_view text, ShapeCollector& shapes) {
  constexpr std::string_view kMarks = " \t\n\"'";
  std::multimap<std::string_view, std::string_view> fields;
  for (std::size_t at = 0, before = 0; (at = text.find_first_of(":=", before)) != kNone; before = at + 1) {
    const std::string_view left = strip(text.substr(before, at - before), kMarks);
    const std::string_view key = left.substr(left.find_last_of(" \t\n\"',;{[(") + 1);
    // The value runs to the next key, so that `4,096` and `4 096` stay whole.
    std::string_view value = text.substr(at + 1, text.find_first_of(":=;\n}", at + 1) - at - 1);
    const std::size_t end = at + 1 + value.size();
    if (end < text.size() && (text[end] == ':' || text[end] == '=')) {
      value = strip(value, kMarks);
      value = value.substr(0, value.find_last_of(" \t\"',") + 1);
    }
    fields.emplace(key, strip(value, " \t\"',)]"));
  }
  const auto field = [&](std::string_view name) {
    const auto [first, last] = fields.equal_range(name);
    if (first == last) throw Error("the key " + quote(name) + " is missing");
    if (std::next(first) != last) throw Error("the key " + quote(name) + " is given twice");
    return first->second;
  };
  if (fields.contains("transa") || fields.contains("rocblas_function") ||
      (fields.contains("function") && field("function") == "matmul")) {
    add_blas_call(shapes, field("m"), field("n"), field("k"),
                  fields.contains("batch_count") ? field("batch_count") : "1");
    return true;
  }
  if (std::ranges::none_of(shapes.dims(), [&](const auto& dim) { return fields.contains(lower_case(dim)); }))
    return false;
  Shape shape;
  for (const std::string& dim : shapes.dims()) shape.push_back(parse_size(field(lower_case(dim))));
  shapes.add(shape);
  return true;
}

/// Whether two numbers are joined by an `x` somewhere, so that the line is meant as a shape.
bool has_product(std::string_view line) {
  std::string tight;
  for (const std::string_view word : words(line, " \t")) tight += word;
  for (std::size_t i = 1; i + 1 < tight.size(); ++i) {
    if (tight[i] == 'x' && is_digit(tight[i - 1]) && is_digit(tight[i + 1])) return true;
  }
  return holds(line, "\u00D7");
}

void read_plain(std::string_view line, ShapeCollector& shapes) {
  line = strip(line, " \t,;\"'");
  if (line.starts_with("- ")) line.remove_prefix(2);
  if (shapes.dims().size() > 1 && !holds(line, "x") && !has_product(line)) {
    throw Error(quote(line) + " is no shape: write " + join(shapes.dims(), "x") +
                ", or put a header with the columns " + join(shapes.dims(), ", ") + " above it");
  }
  for (const std::string_view piece : words(line, "x")) {
    const std::vector<std::string_view> groups = split(trim(piece), ',');
    if (groups.size() == 2 && groups[0].size() < 4 && groups[1].size() == 3 &&
        parse_integer(groups[1]) >= 100) {
      throw Error(quote(trim(piece)) + " may be one size or two; drop the comma, or put a space after it");
    }
  }
  for (const Shape& shape : expand_shapes(line)) shapes.add(shape);
}

/// Takes the next line off the front, without its comment.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  std::size_t mark = line.find('#');
  while (mark != std::string_view::npos && !starts_comment(line.substr(mark)))
    mark = line.find('#', mark + 1);
  return line.substr(0, mark);
}

/// A shell's backslash and the indented lines of a YAML item continue a record.
bool continues(std::string_view record, std::string_view rest) {
  if (rest.empty() || record.size() > kLongestRecord) return false;
  const std::string_view next = take_line(rest);
  return trim(record).ends_with('\\') || (trim(record).starts_with("- ") && holds(record, ":") &&
                                          next.find_first_of(" \t") == 0 && !trim(next).starts_with("- "));
}

}  // namespace

void read_shape_lines(const TextFile& file, ShapeCollector& shapes) {
  const bool is_log = is_bench_command(lower_case(file.text));  // which holds the program's other output too
  std::size_t next_line = 1, passed = 0, first_passed = 0;
  for (std::string_view rest = file.text; !rest.empty();) {
    const std::size_t line = next_line++;
    std::string record(take_line(rest));
    for (; continues(record, rest); ++next_line) record.append(" ;").append(take_line(rest));
    constexpr std::string_view kPadding = " \t,;\"[]";
    if (is_filler(strip(record, kPadding)))
      continue;  // first, since only its capitals tell #REF! from a comment
    record = lower_case(record);
    const std::string_view bare = strip(record, kPadding);
    if (bare == "..." || bare.starts_with("validator") || bare.starts_with("sep=")) continue;
    try {
      if (record.size() > kLongestRecord && !is_log) throw Error("a line may be 64 KiB long");
      if (is_bench_command(record)) {
        std::ranges::replace(record, ';', ' ');
        read_bench_command(record, shapes);
      } else if (holds(record, "tunableop_") && (!shapes.empty() || !holds(record, ".csv"))) {
        read_tunable_op(record, shapes);
      } else if (is_log || !read_record(record, shapes)) {
        const bool is_title = shapes.empty() && !has_product(bare) &&
                              std::ranges::any_of(bare, [](unsigned char c) { return std::isalpha(c) != 0; });
        if (!is_log && !is_title)
          read_plain(record, shapes);
        else if (passed++ == 0)
          first_passed = line;
      }
    } catch (const Error& error) {
      file.fail(line, error.what());
    }
  }
  if (passed == 0) return;
  if (shapes.empty())
    file.fail(first_passed, "expected a shape such as " + join(shapes.dims(), "x") +
                                ", or a header with the columns " + join(shapes.dims(), ", "));
  shapes.note(file.name + ":" + std::to_string(first_passed) + ": passed over " +
              (passed == 1 ? "this line, which holds"
                           : "this line and " + std::to_string(passed - 1) + " more, which hold") +
              " no shape");
}

}  // namespace tilebook
