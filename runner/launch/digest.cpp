#include "runner/launch/digest.hpp"

#include <set>

#include "db/lookup/table_data.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"

namespace tilebook::detail {

std::string digest(const Table& table) {
  const TableData& data = TableData::of(table);
  const std::int64_t definition = data.section().definition;
  std::set<std::string> parts;
  for (const TableVariant& variant : data.variants()) {
    const ShortlistRow& row = variant.row();
    if (row.packer != nullptr) parts.insert(hash_of({row.packer->recipe, row.packer->source}));
    // Where the book has no definition, only the programs say what the op is.
    if (row.program != nullptr && definition == 0) parts.insert(row.program->hash);
  }
  return hash_of({table.op(), table.layout(), std::to_string(definition) + table.traits(), join(parts, " ")});
}

}  // namespace tilebook::detail
