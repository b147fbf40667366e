add_executable(report_bench ${CMAKE_CURRENT_LIST_DIR}/report_bench.cpp)
target_link_libraries(report_bench PRIVATE tilebook::db)
add_dependencies(report_bench tuner)
target_compile_definitions(report_bench PRIVATE TILEBOOK_TUNER="$<TARGET_FILE:tuner>"
                                                TILEBOOK_OPENER="${CMAKE_CURRENT_LIST_DIR}/report_open.mjs")
tilebook_configure(report_bench)
