tilebook_library(reports FOLDERS analysis export render PUBLIC tilebook::db PRIVATE Boost::headers nlohmann_json::nlohmann_json)

# The HTML page is compiled in, with the chart libraries that `npm ci` in render/page/ installs from its lock file.
set(scripts dom data address table charts parts menus details overview axes filter variants shape across model sources diff history main)
list(TRANSFORM scripts REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/render/page/\\0.js")
set(packages ${CMAKE_CURRENT_SOURCE_DIR}/render/page/node_modules)
file(GLOB installed CONFIGURE_DEPENDS ${packages}/.package-lock.json)
if(NOT installed)
  message(STATUS "Charts in the HTML report: left out, because their libraries are missing (run scripts/setup)")
  set(packages "")
endif()
add_custom_command(
  OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/page_text.cpp
  COMMAND ${CMAKE_COMMAND} "-DSCRIPTS=${scripts}" -DPACKAGES=${packages} -DOUTPUT=page_text.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/render/page/embed.cmake
  DEPENDS ${scripts} ${installed} render/page/page.html render/page/style.css render/page/embed.cmake
  COMMENT "Embedding the HTML report's page"
  VERBATIM)
target_sources(tilebook_reports PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_text.cpp)
