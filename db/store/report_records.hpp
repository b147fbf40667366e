// What a book holds for the reports alone.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilebook {

/// What one family offered at one shape when that was last swept, however much of it the sweep then measured.
struct FamilySpace {
  std::string family;
  std::string layout;
  std::int64_t variants = 0;
  std::string settings;  // every value of every axis, as `,TILE=16,TILE=32,STAGES=2,`
  std::string folders;  // the op's folders of manifests that are not built in, seen from the book; one a line
  std::int64_t updated = 0;
};

/// One measurement of a variant that was built from source.
struct SourceUse {
  std::int64_t created = 0;
  std::string_view op, device, family, params, source_hash;
};

}  // namespace tilebook
