// Which files a compile depends on, known before it runs.
//
// Running the preprocessor for each of thousands of variants would take minutes. So the compiler is asked
// once where it looks and what it reads unasked, and every #include is followed from there, under whatever
// condition it stands. Only where a macro names a header does the preprocessor run on the source: once for
// each setting of the axes that can change the answer.
#pragma once

#include <map>
#include <set>

#include "runner/compile/compile_pool.hpp"

namespace tilebook {

struct Dependencies {
  SourceTree tree;
  std::string hash;        // of every file that the compiler may read, the system's too, but of no path
  std::string intrinsics;  // as in CompileJob
  std::shared_ptr<const std::vector<SourceTree::File>> files;  // as in CompileJob
  std::set<std::string> deciding_macros;  // the TB_ macros that can change which header a macro names
};

class DependencyFinder {
 public:
  /// The result lasts as long as this object. Files are read once, so it does not see later edits.
  const Dependencies& find(const CompileJob& job, const std::vector<std::string>& axes);

 private:
  Dependencies read(const CompileJob& job, const std::vector<std::string>& axes, const Dependencies* before);
  const HeaderTrace& defaults(const CompileJob& job);

  SourceFiles files_;
  std::map<std::string, HeaderTrace> defaults_;
  std::map<std::string, Dependencies> known_;
};

}  // namespace tilebook
