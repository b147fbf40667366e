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

/// `GemmTunableOp_Half_TN,tn_m_n_k_B_batch_ld_...,solution,time`
void read_tunable_op(std::string_view line, ShapeCollector& shapes) {
  for (const std::string_view cell : words(line, ",;| \t\"")) {
    const std::vector<std::string_view> parts = split(cell, '_');
    if (parts.size() < 4 || parts[0].size() != 2 || parts[0].find_first_not_of("nt") != kNone) continue;
    shapes.add_blas_call(parts[1], parts[2], parts[3], parts.size() > 5 && parts[4] == "b" ? parts[5] : "1");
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
    shapes.add_blas_call(m[i], n[i], k[i], i < batch.size() ? batch[i] : "1");
}

bool is_aiter_line(std::string_view line) { return holds(line, "shape is m:") || holds(line, "shape is b:"); }

/// `[aiter] shape is M:4, N:768, K:256 ...`, perhaps with `B:16` first. What follows K describes the padded
/// shape that was looked up. The lines of a server's processes may run together.
void read_aiter_line(std::string_view line, ShapeCollector& shapes) {
  constexpr std::string_view kStart = "shape is ";
  for (std::size_t at = 0; (at = line.find(kStart)) != kNone;) {
    line.remove_prefix(at + kStart.size());
    if (!line.starts_with("m:") && !line.starts_with("b:")) continue;
    const auto take = [&](std::string_view key) {
      line = line.substr(std::min(line.find_first_not_of(", "), line.size()));
      if (!line.starts_with(key)) throw Error("AITER's line needs M, N and K after 'shape is'");
      line = trim(line.substr(key.size()));
      const std::string_view size = line.substr(0, line.find_first_not_of("0123456789,.+-e"));
      line.remove_prefix(size.size());
      return parse_size(strip(size, ","));
    };
    const std::int64_t batch = line.starts_with("b:") ? take("b:") : 1;
    const std::int64_t m = take("m:"), n = take("n:"), k = take("k:");
    shapes.add_gemm(m, n, k, batch);
  }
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
    shapes.add_blas_call(field("m"), field("n"), field("k"),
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
    // The values before `..` are a list, and so are those that a comma and a space part.
    const std::size_t dots = piece.rfind("..");
    for (const std::string_view word : words(piece.substr(dots == kNone ? 0 : dots + 2), " \t")) {
      const std::string_view size = strip(word, ",");
      if (!holds(size, ",") || !has_thousands_marks(size)) continue;
      throw Error(quote(size) + " may be one size or several; drop its commas, or put a space after each");
    }
  }
  const std::vector<Shape> expanded = expand_shapes(line);
  if (expanded.size() > 1) shapes.count_expanded(expanded.size());
  for (const Shape& shape : expanded) shapes.add(shape);
}

/// The length of a row's number at the front, as in `#1 16x64x64` or `#2: m=16 ...`, else 0.
std::size_t row_number_length(std::string_view text) {
  const std::size_t digits = text.find_first_not_of("0123456789", 1);
  const std::size_t end = text.find_first_not_of(":.) \t", digits);
  if (digits == 1 || end == kNone || end == digits || text.substr(digits).starts_with("..")) return 0;
  const std::string_view rest = text.substr(end), word = rest.substr(0, rest.find_first_of(" \t"));
  const bool is_shape = is_digit(rest[0]) ? has_product(lower_case(rest)) : word.find_first_of(":=") != kNone;
  return is_shape ? end : 0;
}

/// Takes the next line off the front, without its number or its comment.
std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  std::size_t mark = line.find('#');
  if (mark != kNone && row_number_length(line.substr(mark)) > 0 &&
      std::ranges::none_of(line.substr(0, mark), is_digit)) {
    line.remove_prefix(mark + row_number_length(line.substr(mark)));
    mark = line.find('#');
  }
  while (mark != kNone && !starts_comment(line.substr(mark))) mark = line.find('#', mark + 1);
  return line.substr(0, mark);
}

/// Takes a record off the front, and counts its lines. A shell's backslash and the indented lines of a YAML
/// item continue one.
std::string take_record(std::string_view& text, std::size_t& lines) {
  std::string_view line = take_line(text);
  std::string record(line);
  const bool is_item = trim(line).starts_with("- ") && holds(line, ":");
  for (++lines; !text.empty() && record.size() <= kLongestRecord; ++lines) {
    const bool indented = text.starts_with(' ') || text.starts_with('\t');
    if (!trim(line).ends_with('\\') &&
        !(is_item && indented && !trim(text.substr(0, text.find('\n'))).starts_with("- ")))
      break;
    line = take_line(text);
    record.append(" ;").append(line);
  }
  return record;
}

}  // namespace

bool is_log(const TextFile& file) {
  const std::string text = lower_case(file.text);
  return is_bench_command(text) || is_aiter_line(text);
}

void read_shape_lines(const TextFile& file, ShapeCollector& shapes) {
  const bool in_log = is_log(file);
  std::size_t next_line = 1, passed = 0, first_passed = 0;
  for (std::string_view rest = file.text; !rest.empty();) {
    const std::size_t line = next_line;
    const std::string_view whole = rest.substr(0, rest.find('\n'));
    std::string record = take_record(rest, next_line);
    // In a server's log, what precedes a shape may hold a #.
    if (in_log && !is_filler(whole) && is_aiter_line(lower_case(whole))) record = whole;
    constexpr std::string_view kPadding = " \t,;\"[]";
    if (is_filler(strip(record, kPadding)))
      continue;  // first, since only its capitals tell #REF! from a comment
    record = lower_case(record);
    const std::string_view bare = strip(record, kPadding);
    if (bare == "..." || bare.starts_with("validator") || bare.starts_with("sep=")) continue;
    try {
      if (record.size() > kLongestRecord && (!in_log || is_bench_command(record)))
        throw Error("a line may be 64 KiB long");
      if (is_aiter_line(record)) {
        read_aiter_line(record, shapes);
      } else if (is_bench_command(record)) {
        std::ranges::replace(record, ';', ' ');
        read_bench_command(record, shapes);
      } else if (in_log ? holds(bare.substr(0, bare.find(' ')), "tunableop_") && holds(bare, ",") &&
                              record.size() <= kLongestRecord
                        : holds(record, "tunableop_") && (!shapes.empty() || !holds(record, ".csv"))) {
        read_tunable_op(record, shapes);
      } else if (in_log || !read_record(record, shapes)) {
        const bool is_title = !in_log && shapes.empty() && !has_product(bare) &&
                              std::ranges::any_of(bare, [](unsigned char c) { return std::isalpha(c) != 0; });
        if (!in_log && !is_title)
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
