#include "runner/launch/fingerprint.hpp"

#include <set>

#include "db/lookup/table_data.hpp"
#include "variants/core/text.hpp"
#include "variants/hash.hpp"

namespace tilebook::detail {

std::string fingerprint(const Table& table) {
  std::set<std::string> programs;
  for (const Contender& contender : TableData::of(table).contenders()) {
    for (const ProgramRow* row : {contender.listing().program, contender.listing().packer}) {
      if (row != nullptr) programs.insert(row->hash);
    }
  }
  return hash_of({table.op(), table.layout(), join(programs, " ")});
}

}  // namespace tilebook::detail
