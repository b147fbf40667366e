#include "runner/compile/source_tree.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

// A folder that gives a source more than this is a library, which a book should not hold a copy of.
constexpr std::size_t kLargestFlattenedFolder = 4 << 20;

std::string bare_code(const std::string& code) {
  std::string bare;
  for (const std::string_view line : split(code, '\n')) {
    if (trim(line).starts_with("#include")) continue;
    std::ranges::copy_if(line, std::back_inserter(bare),
                         [](unsigned char c) { return std::isspace(c) == 0; });
  }
  return bare;
}

struct Header {
  const SourceFile* file = nullptr;
  const Flag* folder = nullptr;  // through which it, or the file beside it that includes it, was found
};

// Finds headers as a compiler does.
class Finder {
 public:
  Finder(const HeaderSearch& search, SourceFiles& files) : search_(search), files_(files) {
    if (!search.inclusions) return;
    for (const Inclusion& each : *search.inclusions) {
      const SourceFile* file = files.find(".", each.file);
      if (file != nullptr) included_[{files.find(".", each.from), each.line}].insert(file);
    }
  }

  // `name` has its marks. With `next`, the search starts after the folder of `from`.
  Header find(std::string_view name, const Header& from, bool next = false) const {
    const bool quoted = name.starts_with('"');
    name = name.substr(1, name.size() - 2);
    if ((quoted && !next) || name.starts_with('/')) {
      const SourceFile* beside = files_.find(from.file != nullptr ? from.file->folder : ".", name);
      if (beside != nullptr) return {beside, from.folder};
    }
    for (const Flag& flag : search_.flags) {
      if (!flag.is_folder() || (flag.kind == Flag::Kind::quote_folder && !quoted)) continue;
      if (next && from.folder != nullptr && &flag <= from.folder) continue;
      if (const SourceFile* file = files_.find(flag.value, name)) return {file, &flag};
    }
    return {};
  }

  // What an #include brings in, with no file for a header of the system's. One that a macro names may bring
  // in none, or another each time that it is passed.
  std::vector<Header> follow(const Directive& include, const Header& from) const {
    if (const std::string_view name = header_name(include.rest); !name.empty())
      return {find(name, from, include.name == "include_next")};
    std::vector<Header> headers;
    const auto known = included_.find({from.file, include.last_line});
    if (known == included_.end()) return headers;
    for (const SourceFile* file : known->second) {
      const auto folder = std::ranges::find_if(search_.flags, [&](const Flag& flag) {
        return flag.is_folder() && file->path.starts_with((fs::weakly_canonical(flag.value) / "").string());
      });
      const bool system = folder == search_.flags.end() && is_below_system_folder(file->folder);
      headers.push_back({system ? nullptr : file, folder == search_.flags.end() ? from.folder : &*folder});
    }
    std::ranges::sort(headers, {}, [](const Header& each) { return each.file ? each.file->hash : ""; });
    return headers;
  }

 private:
  static bool is_below_system_folder(const fs::path& folder) {
    return is_system_folder(folder) ||
           (folder.has_relative_path() && is_below_system_folder(folder.parent_path()));
  }

  const HeaderSearch& search_;
  SourceFiles& files_;
  std::map<std::pair<const SourceFile*, int>, std::set<const SourceFile*>> included_;
};

// Lists and hashes the files.
class Survey {
 public:
  Survey(const Finder& finder, SourceTree& tree) : finder_(finder), tree_(tree) {}

  void add(const Header& header) {
    if (header.file == nullptr || !seen_.insert(header.file).second) return;
    const SourceFile& file = *header.file;
    tree_.files.push_back({file.path, file.hash});
    tree_.hash = hash_of({tree_.hash, file.hash});
    const std::string code = hash_of({bare_code(file.code)});
    all_code_.insert(code);
    if (!file.path.starts_with(public_headers_)) own_code_.insert(code);
    if (header.folder != nullptr) sizes_[header.folder] += file.text.size();
    for (const Directive& directive : file.directives) {
      if (!directive.includes()) continue;
      tree_.intrinsics = tree_.intrinsics || header_name(directive.rest).find("immintrin.h") == 1;
      tree_.macro_includes = tree_.macro_includes || header_name(directive.rest).empty();
      for (const Header& included : finder_.follow(directive, header)) add(included);
    }
  }

  // Gives the bytes that each folder has added.
  std::map<const Flag*, std::size_t> finish() {
    tree_.code_hash = hash_of({join(all_code_, "")});
    tree_.own_hash = hash_of({join(own_code_, "")});
    return sizes_;
  }

 private:
  const Finder& finder_;
  SourceTree& tree_;
  const std::string public_headers_ = fs::weakly_canonical(builtin_kernels() / "include") / "";
  std::set<const SourceFile*> seen_;
  std::set<std::string> all_code_, own_code_;  // each file's hash
  std::map<const Flag*, std::size_t> sizes_;
};

// Writes the files out as one text.
class Flattener {
 public:
  Flattener(const Finder& finder, const std::set<const Flag*>& libraries,
            const std::vector<std::string>& axes)
      : finder_(finder), libraries_(libraries) {
    for (const std::string& axis : axes) axis_behind_[axis] = axis;
  }

  // `name` is for a header that is not written out.
  void include(const Header& header, std::string_view name) {
    if (header.file == nullptr || libraries_.contains(header.folder)) {
      text_ += fmt::format("#include {}\n", name);
    } else if (!is_too_long()) {
      write(header);
    }
  }

  bool is_too_long() const { return text_.size() > kLargestSource; }
  const std::string& complaint() const { return complaint_; }

  void finish(SourceTree& tree) {
    for (const auto& [file, guard] : guards_) text_ += "#undef " + guard + "\n";
    tree.flattened = std::move(text_);
  }

 private:
  static bool is_once(const Directive& directive) {
    return directive.name == "pragma" && trim(directive.rest) == "once";
  }

  static bool has_guard(const SourceFile& file) {
    const std::vector<Directive>& all = file.directives;
    if (all.size() < 3 || all[0].name != "ifndef" || all[1].macro() != trim(all[0].rest)) return false;
    int depth = 0;
    const auto end = std::ranges::find_if(all, [&](const Directive& each) {
      depth += each.opens() ? 1 : each.closes() ? -1 : 0;
      return depth == 0 || (depth == 1 && each.branches());
    });
    const std::string_view code = file.code;
    return end == all.end() - 1 && trim(code.substr(0, all[0].start)).empty() &&
           trim(code.substr(end->end)).empty();
  }

  void write(const Header& header) {
    const std::string file = fs::canonical(header.file->path);
    if (std::ranges::count(open_, file) != 0 ||
        std::ranges::any_of(written_, [&](const auto& branch) { return branch.contains(file); }))
      return;
    const bool once = std::ranges::any_of(header.file->directives, is_once);
    const bool guarded = has_guard(*header.file);
    if (once || guarded) written_.back().insert(file);

    // A mention inside a condition may not be taken, so each is written out, and a macro keeps all but one
    // idle.
    if (once && written_.size() > 1) guards_.try_emplace(file, fmt::format("TB_ONCE_{}", guards_.size()));
    const auto guard = guards_.find(file);
    if (guard != guards_.end()) text_ += fmt::format("#ifndef {0}\n#define {0}\n", guard->second);
    open_.push_back(file);
    copy(header, guarded);
    open_.pop_back();
    if (guard != guards_.end()) text_ += "#endif\n";
  }

  // A file's own include guard is not a condition in doubt.
  void copy(const Header& header, bool guarded) {
    const SourceFile& file = *header.file;
    const std::size_t outer = written_.size();
    std::size_t copied = 0;
    const auto replace = [&](std::size_t start, std::size_t end) {
      text_.append(file.text, copied, start - copied);
      copied = std::min(end, file.text.size());
    };
    for (const Directive& directive : file.directives) {
      if (!std::exchange(guarded, false)) follow_branches(directive, outer);
      if (header.folder == nullptr || header.folder->kind < Flag::Kind::system_folder)
        check_axes(directive, file);
      if (directive.includes() || is_once(directive)) {
        // A comment may start on the directive's line and go on below it, so only the code is taken out.
        const std::string_view code =
            trim(std::string_view(file.code).substr(directive.start, directive.end - directive.start));
        const std::size_t start = code.data() - file.code.data();
        replace(start, start + code.size() + (start + code.size() == directive.end ? 1 : 0));
        if (directive.includes()) include_all(directive, header);
      } else if (directive.opens() || directive.branches()) {
        // The flattened text has no folders to look in, so it gets the answer.
        for (const std::string_view name : tested_headers(directive)) {
          const std::size_t at = name.data() - file.code.data();
          const std::size_t start = file.code.rfind("__has_include", at);
          if (finder_.find(name, header, file.code.find("__has_include_next", start) == start).file ==
              nullptr)
            continue;
          replace(start, std::min(file.code.find(')', at + name.size()), directive.end - 1) + 1);
          text_ += "1";
        }
      }
    }
    text_.append(file.text, copied);
    if (!text_.ends_with('\n')) text_ += '\n';
    written_.resize(outer);
  }

  void include_all(const Directive& directive, const Header& from) {
    const std::vector<Header> headers = finder_.follow(directive, from);
    // After #line, a compiler reports other numbers than the file has.
    const bool unknown =
        headers.empty() && std::ranges::count(from.file->directives, "line", &Directive::name) != 0;
    if (headers.size() > 1 || unknown) {
      include({}, trim(directive.rest));
    } else if (!headers.empty()) {
      include(headers.front(), trim(directive.rest));
    }
  }

  void follow_branches(const Directive& directive, std::size_t outer) {
    if (directive.opens()) written_.emplace_back();
    if (written_.size() == outer) return;
    if (directive.branches()) written_.back().clear();
    if (directive.closes()) written_.pop_back();
  }

  void check_axes(const Directive& directive, const SourceFile& file) {
    const std::vector<std::string_view> words = words_of(directive.rest);
    const auto axis = std::ranges::find_if(words, [&](auto word) { return axis_behind_.contains(word); });
    if (axis == words.end()) return;
    const std::string name = axis_behind_.find(*axis)->second;
    if (directive.name == "define") axis_behind_.emplace(words[0], name);
    if ((directive.opens() || directive.branches()) && complaint_.empty()) {
      complaint_ = fmt::format(
          "{0}:{1}: error: #{2} cannot see the axis {3}, which is a constant; use TB_{3} or `if constexpr`, "
          "or say macros = [\"{3}\"] in the family",
          file.path, directive.line, directive.name, name);
    }
  }

  const Finder& finder_;
  const std::set<const Flag*>& libraries_;
  std::map<std::string, std::string, std::less<>> axis_behind_;  // of an axis, or of a macro that uses one
  std::vector<std::string> open_;                                // the files that are being written
  std::vector<std::set<std::string>> written_{
      1};  // once-only headers, for the text and each open branch in it
  std::map<std::string, std::string> guards_;
  std::string text_;
  std::string complaint_;
};

void add_from_environment(std::vector<Flag>& flags, const char* variable, Flag::Kind kind) {
  const char* list = std::getenv(variable);
  for (const std::string_view folder : split(list != nullptr ? list : "", ':'))
    flags.push_back({kind, folder.empty() ? "." : std::string(folder)});
}

}  // namespace

bool is_system_folder(const fs::path& folder) {
  std::error_code missing;
  const fs::path real = fs::weakly_canonical(folder, missing);
  if (real.filename() == "cccl") return is_system_folder(real.parent_path());
  return real == "/usr/include" || real == "/usr/lib" || fs::exists(real / "cuda_runtime.h", missing) ||
         fs::exists(real / "hip/hip_runtime_api.h", missing);
}

HeaderSearch header_search(const std::vector<Flag>& flags, const std::vector<std::string>& include) {
  std::vector<Flag> all = flags;
  for (const std::string& folder : include) all.push_back({Flag::Kind::folder, folder});
  add_from_environment(all, "CPATH", Flag::Kind::folder);
  add_from_environment(all, "CPLUS_INCLUDE_PATH", Flag::Kind::system_folder);
  std::ranges::stable_sort(all, {}, &Flag::kind);
  HeaderSearch search;
  std::ranges::copy_if(all, std::back_inserter(search.flags), [&](const Flag& flag) {
    // A compiler ignores -I for a folder that -isystem names too.
    const auto overrides = [&](const Flag& other) {
      std::error_code missing;
      return flag.kind == Flag::Kind::folder && other.kind > flag.kind &&
             fs::equivalent(flag.value, other.value, missing);
    };
    return flag.has_path() && !is_system_folder(flag.value) && std::ranges::none_of(all, overrides);
  });
  return search;
}

SourceTree read_source_tree(const fs::path& source, const HeaderSearch& search,
                            const std::vector<std::string>& axes, SourceFiles& files) {
  const Finder finder(search, files);
  SourceTree tree;
  Survey survey(finder, tree);
  std::vector<std::pair<Header, std::string>> roots;
  for (const Flag& flag : search.flags) {
    if (flag.is_folder()) continue;
    const Header forced = finder.find('"' + flag.value + '"', {});
    survey.add(forced);
    if (flag.kind == Flag::Kind::include) roots.emplace_back(forced, '<' + flag.value + '>');
  }
  if (const Header first = finder.find("<tilebook/kernel.hpp>", {}); first.file != nullptr)
    roots.emplace_back(first, "<tilebook/kernel.hpp>");
  roots.emplace_back(Header{&files.read(source)}, "");
  for (const auto& [header, name] : roots) survey.add(header);

  // A library is written out once for each condition that includes it, so even a smaller one may not fit.
  const std::map<const Flag*, std::size_t> sizes = survey.finish();
  for (const std::size_t largest : {kLargestFlattenedFolder, kLargestFlattenedFolder / 32}) {
    std::set<const Flag*> libraries;
    for (const auto& [folder, size] : sizes) {
      if (size > largest) libraries.insert(folder);
    }
    Flattener flattener(finder, libraries, axes);
    for (const auto& [header, name] : roots) flattener.include(header, name);
    tree.complaint = flattener.complaint();
    if (flattener.is_too_long()) continue;
    flattener.finish(tree);
    for (const auto& [folder, size] : sizes) {
      if (!libraries.empty() && folder->value != builtin_kernels() / "include")
        tree.needed_folders.push_back(fs::absolute(folder->value));
    }
    return tree;
  }
  return tree;
}

SourceTree read_source_tree(const fs::path& source, const HeaderSearch& search,
                            const std::vector<std::string>& axes) {
  SourceFiles files;
  return read_source_tree(source, search, axes, files);
}

}  // namespace tilebook
