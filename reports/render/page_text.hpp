// The files of page/ and the chart libraries, as page/embed.cmake joins them.
#pragma once

#include <string_view>

namespace tilebook::reports {

extern const std::string_view kPageBeforeData;
extern const std::string_view kPageAfterData;
extern const bool kPageHasCharts;

}  // namespace tilebook::reports
