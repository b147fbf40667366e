#include "runner/compile/source_tree.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <optional>
#include <set>
#include <tilebook/error.hpp>
#include <utility>

#include "variants/core/text.hpp"
#include "variants/files.hpp"
#include "variants/hash.hpp"
#include "variants/registry.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;
constexpr std::uintmax_t kLargestSource = 64 << 20;

// Blanks out comments, keeping every other character in its place.
std::string without_comments(std::string text) {
  for (std::size_t at = 0; at + 1 < text.size(); ++at) {
    if (text[at] == '"') {
      ++at;
      while (at < text.size() && text[at] != '"' && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
    } else if (text[at] == '/' && (text[at + 1] == '/' || text[at + 1] == '*')) {
      const std::size_t close = text[at + 1] == '/' ? text.find('\n', at) : text.find("*/", at + 2);
      const std::size_t end = close == std::string::npos ? text.size() : close + (text[close] == '*' ? 2 : 0);
      std::replace_if(&text[at], &text[end], [](char c) { return c != '\n'; }, ' ');
      at = end - 1;
    }
  }
  return text;
}

std::vector<std::string> words_of(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace_if(spaced, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, ' ');
  std::vector<std::string> words;
  for (const std::string_view word : split(spaced, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

std::string bare_code(const std::string& text) {
  const std::string code = without_comments(text);
  std::string bare;
  for (const std::string_view line : split(code, '\n')) {
    if (trim(line).starts_with("#include")) continue;
    std::ranges::copy_if(line, std::back_inserter(bare),
                         [](unsigned char c) { return std::isspace(c) == 0; });
  }
  return bare;
}

class Scanner {
 public:
  Scanner(const std::vector<fs::path>& include, const std::vector<std::string>& axes) : include_(include) {
    for (const std::string& axis : axes) axis_behind_[axis] = axis;
  }

  void read(const fs::path& path) {
    const fs::path file = fs::canonical(path);
    if (std::ranges::count(open_, file) != 0 ||
        std::ranges::any_of(written_, [&](const auto& branch) { return branch.contains(file); }))
      return;
    note(path);
    const std::string text = read_text(path, kLargestSource);
    const std::string code = without_comments(text);
    const std::vector<std::string> words = words_of(code);
    const bool once = !std::ranges::search(words, std::array{"pragma", "once"}).empty();
    const bool guarded = words.size() > 3 && words[0] == "ifndef" && words[2] == "define" &&
                         words[1] == words[3] && words.back() == "endif";
    if (once || guarded) written_.back().insert(file);

    // A mention inside a condition may not be taken, so each is written out, and a macro keeps all but one
    // idle.
    if (once && written_.size() > 1) guards_.try_emplace(file, fmt::format("TB_ONCE_{}", guards_.size()));
    const auto guard = guards_.find(file);
    if (guard != guards_.end()) tree_.flattened += fmt::format("#ifndef {0}\n#define {0}\n", guard->second);
    open_.push_back(file);
    copy(text, code, path, guarded);
    open_.pop_back();
    if (guard != guards_.end()) tree_.flattened += "#endif\n";
    if (tree_.flattened.size() > kLargestSource)
      throw Error(fmt::format("{} is longer than {} bytes with its headers", path.string(), kLargestSource));
  }

  SourceTree finish() {
    for (const auto& [file, guard] : guards_) tree_.flattened += "#undef " + guard + "\n";
    tree_.code_hash = hash_of({join(all_code_, "")});
    tree_.own_hash = hash_of({join(own_code_, "")});
    return std::move(tree_);
  }

 private:
  // A file's own include guard is not a condition in doubt.
  void copy(const std::string& text, const std::string& code, const fs::path& path, bool guarded) {
    const std::size_t outer = written_.size();
    int line = 1;
    for (std::size_t start = 0; start < code.size();) {
      std::size_t end = code.find('\n', start);
      while (end != std::string::npos && end > start && code[end - 1] == '\\') end = code.find('\n', end + 1);
      end = std::min(end, code.size());
      const std::string_view statement = std::string_view(code).substr(start, end - start);
      const bool is_directive = trim(statement).starts_with('#');
      if (is_directive && !std::exchange(guarded, false)) follow_branches(statement, outer);
      const bool replaced = is_directive && directive(trim(statement), path, line);
      if (!replaced) tree_.flattened.append(text, start, end - start) += '\n';
      line += 1 + static_cast<int>(std::ranges::count(statement, '\n'));
      start = end + 1;
    }
    written_.resize(outer);
  }

  void follow_branches(std::string_view statement, std::size_t outer) {
    const std::vector<std::string> words = words_of(statement);
    if (words.empty()) return;
    if (words[0].starts_with("if")) written_.emplace_back();
    if (written_.size() == outer) return;
    if (words[0].starts_with("el")) written_.back().clear();
    if (words[0] == "endif") written_.pop_back();
  }

  void note(const fs::path& path) {
    if (!seen_.insert(fs::canonical(path)).second) return;
    tree_.files.push_back({path.string(), hash_of({read_file(path, kLargestSource)})});
    tree_.hash = hash_of({tree_.hash, tree_.files.back().hash});
    const std::string code = hash_of({bare_code(read_text(path, kLargestSource))});
    all_code_.insert(code);
    if (!fs::canonical(path).string().starts_with(public_headers_)) own_code_.insert(code);
  }

  // Gives true if the flattened text does not need the line.
  bool directive(std::string_view statement, const fs::path& path, int line) {
    const std::vector<std::string> words = words_of(statement);
    if (words.size() < 2) return false;
    if (words[0] == "include") return include(statement, path.parent_path());
    const auto axis = std::find_if(words.begin() + 1, words.end(),
                                   [&](const auto& word) { return axis_behind_.contains(word); });
    if (axis != words.end() && words[0] == "define") axis_behind_.emplace(words[1], axis_behind_.at(*axis));
    if (axis != words.end() && (words[0].starts_with("if") || words[0].starts_with("elif")) &&
        tree_.complaint.empty()) {
      tree_.complaint = fmt::format(
          "{0}:{1}: error: #{2} cannot see the axis {3}, which is a constant; use TB_{3} or `if constexpr`",
          path.string(), line, words[0], axis_behind_.at(*axis));
    }
    return words[0] == "pragma" && words[1] == "once";
  }

  bool include(std::string_view statement, const fs::path& here) {
    std::vector<fs::path> folders = include_;
    const std::size_t open = statement.find_first_of("\"<");
    if (open == std::string_view::npos || statement[open] == '"') folders.insert(folders.begin(), here);
    if (open == std::string_view::npos) {
      for (const fs::path& folder : folders) note_headers(folder);
      return false;
    }
    const std::string_view name =
        statement.substr(open + 1, statement.find_first_of("\">", open + 1) - open - 1);
    tree_.intrinsics = tree_.intrinsics || name == "immintrin.h";
    std::error_code missing;
    const auto found = std::ranges::find_if(
        folders, [&](const fs::path& folder) { return fs::is_regular_file(folder / name, missing); });
    if (found != folders.end()) read(*found / name);
    return found != folders.end();
  }

  // A macro names the header, so it could be any of these.
  void note_headers(const fs::path& folder) {
    std::error_code missing;
    for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder, missing), {})) {
      const std::string extension = path.extension();
      const bool header = extension.starts_with(".h") || extension.starts_with(".in") || extension == ".cuh";
      if (header && fs::is_regular_file(path, missing)) note(path);
    }
  }

  const std::vector<fs::path>& include_;
  std::map<std::string, std::string> axis_behind_;  // of an axis, or of a macro that uses one
  const std::string public_headers_ = builtin_kernels() / "include" / "";
  std::set<std::string> all_code_, own_code_;  // each file's hash
  std::set<fs::path> seen_;
  std::vector<fs::path> open_;                  // the files that are being read
  std::vector<std::set<fs::path>> written_{1};  // once-only headers, for the text and each open branch in it
  std::map<fs::path, std::string> guards_;
  SourceTree tree_;
};

}  // namespace

SourceTree read_source_tree(const fs::path& source, const std::vector<fs::path>& include,
                            const std::vector<std::string>& axes) {
  Scanner scanner(include, axes);
  for (const fs::path& folder : include) {
    if (fs::exists(folder / "tilebook/kernel.hpp")) scanner.read(folder / "tilebook/kernel.hpp");
  }
  scanner.read(source);
  return scanner.finish();
}

}  // namespace tilebook
