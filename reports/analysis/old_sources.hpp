// Which of a book's results are of a source that has been edited since.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <tuple>

#include "db/store/store.hpp"

namespace tilebook::reports {

/// One family may have several source hashes at once, because an axis can choose a header. So a source is
/// old only if, after its last use, one of its variants was built from another, or the family got other axes.
/// That may have happened under any key of the op and device.
class OldSources {
 public:
  explicit OldSources(Store& book);

  bool contains(const Key& key, std::string_view family, std::string_view source_hash) const {
    return !old_.empty() && old_.contains(std::tuple(std::string_view(key.op), std::string_view(key.device),
                                                     family, source_hash));
  }

 private:
  std::set<std::tuple<std::string, std::string, std::string, std::string>, std::less<>> old_;
};

}  // namespace tilebook::reports
