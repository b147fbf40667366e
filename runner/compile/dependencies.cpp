#include "runner/compile/dependencies.hpp"

#include <algorithm>
#include <unordered_set>

#include "runner/compile/plain_macros.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string_view>;

// Every definition of every macro in some files, with the conditions around it.
class Macros {
 public:
  explicit Macros(const std::vector<const SourceFile*>& files) {
    for (const SourceFile* file : files) add(*file);
  }

  // The headers that a macro in an #include may name outright.
  Texts named_headers() const {
    Texts names;
    for (const std::string_view text : reached_from(computed_, false)) {
      if (!header_name(text).empty()) names.push_back(header_name(text));
    }
    return names;
  }

  std::set<std::string> deciding_macros() const {
    std::set<std::string> names;
    for (const std::string_view text : reached_from(deciding_, true)) {
      for (const std::string_view word : words_of(text)) {
        if (word.starts_with("TB")) names.emplace(word);
      }
    }
    return names;
  }

 private:
  struct Definition {
    std::string_view body;
    Texts conditions;
  };

  void add(const SourceFile& file) {
    Texts conditions;
    std::vector<std::size_t> groups;  // where each open #if starts in `conditions`
    for (const Directive& directive : file.directives) {
      if (directive.opens()) groups.push_back(conditions.size());
      if (directive.opens() || directive.branches()) conditions.push_back(directive.rest);
      if (directive.closes() && !groups.empty()) {
        conditions.resize(groups.back());
        groups.pop_back();
      }
      if (const std::string_view name = directive.macro(); !name.empty())
        definitions_.emplace(name, Definition{directive.rest.substr(name.size()), conditions});
      if (!directive.includes()) continue;
      deciding_.insert(deciding_.end(), conditions.begin(), conditions.end());
      if (header_name(directive.rest).empty()) {
        computed_.push_back(directive.rest);
        deciding_.push_back(directive.rest);
      }
    }
  }

  // Once tokens are pasted, a word may be only the start of a macro's name.
  Texts reached_from(const Texts& roots, bool with_conditions, bool pasted = false) const {
    Texts texts = roots;
    std::set<std::string_view> seen;
    for (std::size_t i = 0; i < texts.size(); ++i) {
      if (with_conditions && !pasted && texts[i].find("##") != std::string_view::npos)
        return reached_from(roots, true, true);
      for (const std::string_view word : words_of(texts[i])) {
        if (!seen.insert(word).second) continue;
        for (auto at = definitions_.lower_bound(word);
             at != definitions_.end() && (pasted ? at->first.starts_with(word) : at->first == word); ++at) {
          texts.push_back(at->second.body);
          if (with_conditions) std::ranges::copy(at->second.conditions, std::back_inserter(texts));
        }
      }
    }
    return texts;
  }

  std::multimap<std::string_view, Definition> definitions_;
  Texts computed_;  // what follows each #include that has a macro
  Texts deciding_;  // those, and the conditions around any #include
};

// Follows each #include into every folder that has its name. So neither the order of the search nor
// #include_next can hide a file, and a new header that shadows another changes the hash.
class Walk {
 public:
  Walk(SourceFiles& files, const HeaderSearch& search, const HeaderTrace& defaults)
      : files_(files), defaults_(defaults) {
    for (const Flag& flag : search.flags) {
      if (flag.is_folder()) folders_.push_back(flag.value);
    }
    own_folders_ = folders_.size();
  }

  void add_system_folder(const std::string& folder) { folders_.push_back(folder); }

  void add(const SourceFile* file) {
    if (file == nullptr) return;
    hashes_ += file->hash;
    if (!seen_.insert(file).second) return;
    reached_.push_back(file);
    for (const Directive& directive : file->directives) {
      if (directive.includes() || directive.name == "embed") {
        const std::string_view name = header_name(directive.rest);
        if (name.empty()) macro_folders_.push_back(file->folder);
        if (!name.empty()) include(name, file->folder);
      } else {
        for (const std::string_view name : tested_headers(directive)) include(name, file->folder);
      }
    }
  }

  // `name` has its marks.
  void include(std::string_view name, const std::string& here) {
    const bool quoted = name.starts_with('"');
    name = name.substr(1, name.size() - 2);
    hashes_ += '(';
    if (quoted && !here.empty()) add(look(here, name, true));
    if (names_.emplace(name).second) {
      for (std::size_t i = 0; i < folders_.size(); ++i) add(look(folders_[i], name, i < own_folders_));
      const auto stand_in = std::ranges::find(defaults_.stand_in_names, name);
      if (stand_in != defaults_.stand_in_names.end())
        add(&files_.from_text(defaults_.stand_in_texts[stand_in - defaults_.stand_in_names.begin()]));
    }
    hashes_ += ')';
  }

  // These count on every branch, also where the system's headers include them.
  void add_headers_of_macros() {
    for (std::size_t done = 0; !macro_folders_.empty() && done < reached_.size();) {
      done = reached_.size();
      const std::vector<std::string> folders = macro_folders_;
      for (const std::string_view name : Macros(reached_).named_headers()) {
        std::set<std::string> tried;
        for (const std::string& folder : folders) {
          if (tried.insert(folder).second) include(name, folder);
        }
      }
    }
  }

  std::string hash() const { return hash_of({hashes_}); }
  const std::vector<const SourceFile*>& reached() const { return reached_; }
  const std::set<std::string>& absent() const { return absent_; }

 private:
  const SourceFile* look(const std::string& folder, std::string_view name, bool watched) {
    const SourceFile* file = files_.find(folder, name);
    if (file == nullptr && watched) absent_.insert(fs::path(folder) / name);
    return file;
  }

  SourceFiles& files_;
  const HeaderTrace& defaults_;
  std::vector<std::string> folders_;  // the user's and Tilebook's come first
  std::size_t own_folders_ = 0;
  std::vector<std::string> macro_folders_;  // of the files that include by a macro
  std::unordered_set<const SourceFile*> seen_;
  std::unordered_set<std::string> names_;
  std::vector<const SourceFile*> reached_;
  std::set<std::string> absent_;  // a header that appeared at one of these paths would be read
  std::string hashes_;
};

template <class Condition>
std::string lines_where(std::string_view text, const Condition& condition) {
  std::string lines;
  for (const std::string_view line : split(text, '\n')) {
    if (condition(line)) lines.append(line) += '\n';
  }
  return lines;
}

// The directives of the generated code around the source that can lead to a header.
std::string generated_directives(const CompileJob& job) {
  const auto includes = [](std::string_view line) { return line.starts_with("#include"); };
  return lines_where(job.prelude, includes) + plain_macro_links(job.prelude) +
         lines_where(job.epilogue, includes);
}

std::string macros_of_flags(const std::vector<Flag>& flags) {
  std::string text;
  for (const Flag& flag : flags) {
    if (flag.kind != Flag::Kind::define) continue;
    const std::size_t equals = std::min(flag.value.find('='), flag.value.size());
    text += "#define " + std::string(flag.value).replace(equals, 1, " ") + '\n';
  }
  return text;
}

// Files of options, objects and static libraries are a part of the binary too.
std::string hash_other_inputs(const std::vector<Flag>& flags, const std::vector<std::string>& libraries) {
  std::vector<fs::path> paths;
  for (const Flag& flag : flags) {
    if (flag.kind != Flag::Kind::other) continue;
    for (const std::string& word : flag.words) {
      if (!word.starts_with('-')) paths.emplace_back(word.substr(word.starts_with('@') ? 1 : 0));
    }
    if (!flag.words[0].starts_with("-L")) continue;
    const fs::path folder = flag.words[0] == "-L" ? flag.words.back() : flag.words[0].substr(2);
    for (const std::string& name : libraries)
      paths.push_back(folder / (name.starts_with(':') ? name.substr(1) : "lib" + name + ".a"));
  }
  std::string hashes;
  std::error_code missing;
  for (const fs::path& path : paths) {
    if (fs::is_regular_file(path, missing)) hashes += hash_of({read_file(path)});
  }
  return hashes;
}

}  // namespace

const HeaderTrace& DependencyFinder::defaults(const CompileJob& job) {
  // Variants often differ in options for the optimizer, which have no say in the search.
  std::vector<Flag> flags = parse_flags(job.flags);
  std::erase_if(flags, [](const Flag& flag) {
    const std::string start = flag.words[0].substr(0, 2);
    return flag.kind != Flag::Kind::other || start == "-m" || start == "-f" || start == "-O";
  });
  const CompileJob empty{.compiler = job.compiler, .arch = job.arch, .flags = flag_words(flags)};
  const std::string key = to_wire(empty);
  if (!defaults_.contains(key)) defaults_.emplace(key, trace_headers(empty));
  return defaults_.at(key);
}

Dependencies DependencyFinder::read(const CompileJob& job, const std::vector<std::string>& axes,
                                    const Dependencies* before) {
  const std::vector<Flag> flags = parse_flags(job.flags);
  HeaderSearch search = header_search(flags, job.include);
  if (before != nullptr) search.inclusions = trace_headers(job).inclusions;
  Dependencies found{.tree = read_source_tree(job.source, search, axes, files_)};

  const HeaderTrace& own = defaults(job);
  Walk walk(files_, search, own);
  for (const Flag& flag : flags) {
    if (flag.is_folder() && is_system_folder(flag.value)) walk.add_system_folder(flag.value);
  }
  for (const std::string& folder : job.include) {
    if (is_system_folder(folder)) walk.add_system_folder(folder);
  }
  for (const std::string& folder : own.folders) walk.add_system_folder(folder);

  // A precompiled <immintrin.h> comes before all else, and is made without the family's folders.
  const auto is_forced = [](const Flag& flag) { return flag.has_path() && !flag.is_folder(); };
  if (found.tree.intrinsics && std::ranges::none_of(flags, is_forced)) {
    Walk plain(files_, {}, own);
    for (const std::string& folder : own.folders) plain.add_system_folder(folder);
    plain.include("<immintrin.h>", "");
    walk.include("<immintrin.h>", "");
    if (plain.hash() == walk.hash()) found.intrinsics = plain.hash();
  }

  for (const Inclusion& inclusion : own.inclusions) walk.add(files_.find(".", inclusion.file));
  for (const Flag& flag : flags) {
    if (is_forced(flag)) walk.include('"' + flag.value + '"', ".");
  }
  walk.add(&files_.from_text(macros_of_flags(flags) + generated_directives(job)));
  walk.add(&files_.read(job.source));
  if (search.inclusions) {
    for (const Inclusion& inclusion : *search.inclusions) walk.add(files_.find(".", inclusion.file));
  }
  walk.add_headers_of_macros();
  found.hash = hash_of({walk.hash(), found.tree.hash, hash_other_inputs(flags, job.libraries)});

  std::vector<SourceTree::File> watched = found.tree.files;
  for (const std::string& path : walk.absent()) watched.push_back({path, ""});
  found.files = std::make_shared<const std::vector<SourceTree::File>>(std::move(watched));
  if (found.tree.macro_includes) found.deciding_macros = Macros(walk.reached()).deciding_macros();
  if (before != nullptr)
    found.deciding_macros.insert(before->deciding_macros.begin(), before->deciding_macros.end());
  return found;
}

const Dependencies& DependencyFinder::find(const CompileJob& job, const std::vector<std::string>& axes) {
  const auto remembered = [&](const std::string& key, const Dependencies* before) {
    auto entry = known_.find(key);
    if (entry == known_.end()) entry = known_.emplace(key, read(job, axes, before)).first;
    return &entry->second;
  };
  const std::string key = to_wire(job.compiler, job.arch, job.source, job.include, job.flags, job.libraries,
                                  axes, generated_directives(job));
  const Dependencies* found = remembered(key, nullptr);
  // The header that a macro names may show that more axes have a say.
  for (const Dependencies* before = nullptr;
       found->tree.macro_includes &&
       (before == nullptr || before->deciding_macros != found->deciding_macros);) {
    before = found;
    const std::string settings = lines_where(job.prelude, [&](std::string_view line) {
      return std::ranges::any_of(before->deciding_macros, [&](const std::string& name) {
        return line.starts_with("#define " + name);
      });
    });
    found = remembered(to_wire(key, join(before->deciding_macros, " "), settings), before);
  }
  return *found;
}

}  // namespace tilebook
