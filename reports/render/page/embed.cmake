# Joins page.html, the style sheet, SCRIPTS and the chart libraries in PACKAGES, if any, into the C++ source OUTPUT.
cmake_minimum_required(VERSION 3.22)

function(read_all result)
  set(all "")
  foreach(path ${ARGN})
    file(READ ${path} text)
    string(APPEND all "${text}\n")
  endforeach()
  string(TOLOWER "${all}" lower)
  if(lower MATCHES "</script|</style|<!--|\\)tilebook_page\"")
    message(FATAL_ERROR "one of ${ARGN} holds ${CMAKE_MATCH_0}, which would end its place in the page")
  endif()
  set(${result} "${all}" PARENT_SCOPE)
endfunction()

read_all(STYLE ${CMAKE_CURRENT_LIST_DIR}/style.css)
read_all(SCRIPT ${SCRIPTS})
set(has_charts false)
if(PACKAGES)
  set(has_charts true)
  read_all(LICENCES ${PACKAGES}/d3/LICENSE ${PACKAGES}/@observablehq/plot/LICENSE)
  read_all(CHARTS ${PACKAGES}/d3/dist/d3.min.js ${PACKAGES}/@observablehq/plot/dist/plot.umd.min.js)
  set(CHARTS "/* D3 and Observable Plot\n\n${LICENCES}*/\n${CHARTS}")
endif()

file(READ ${CMAKE_CURRENT_LIST_DIR}/page.html page)
set(DATA ")tilebook_page\"sv;\nconst std::string_view kPageAfterData = R\"tilebook_page(")
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT} "#include \"reports/render/page_text.hpp\"
namespace tilebook::reports {
using namespace std::string_view_literals;
const bool kPageHasCharts = ${has_charts};
const std::string_view kPageBeforeData = R\"tilebook_page(${page})tilebook_page\"sv;
}
")
