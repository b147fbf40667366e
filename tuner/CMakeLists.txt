tilebook_library(tuning FOLDERS exchange search shapes sweep text PUBLIC tilebook::runner tilebook::reports
                 nlohmann_json::nlohmann_json PRIVATE Boost::headers)

# The search's inner loops vectorize only at -O3 with GCC.
set_source_files_properties(search/surrogate.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

# The commands register themselves, so they are linked as objects and not from a library.
file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
add_executable(tuner ${commands})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/tuner/tuner)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/commands ${PROJECT_BINARY_DIR}/include/tuner/tuner/commands SYMBOLIC)
target_include_directories(tuner PRIVATE ${PROJECT_BINARY_DIR}/include/tuner)
target_link_libraries(tuner PRIVATE tilebook::tuning tilebook::model Boost::program_options)
set_source_files_properties(commands/command_line.cpp PROPERTIES COMPILE_DEFINITIONS TILEBOOK_VERSION="${PROJECT_VERSION}")
tilebook_configure(tuner)

add_subdirectory(shipped)
