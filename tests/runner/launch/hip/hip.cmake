if(TILEBOOK_HIP_INCLUDE AND TILEBOOK_HIP_PLATFORM STREQUAL "amd")
  # A folder for ROCM_PATH, whose runtime and hipRTC are backed by the instruction model.
  foreach(name amdhip64 hiprtc)
    add_library(stand_in_${name} MODULE ${CMAKE_CURRENT_LIST_DIR}/stand_in/${name}.cpp)
    set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name}
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in-rocm/lib)
    target_include_directories(stand_in_${name} SYSTEM PRIVATE ${TILEBOOK_HIP_INCLUDE})
    target_compile_definitions(stand_in_${name} PRIVATE __HIP_PLATFORM_AMD__)
    tilebook_configure(stand_in_${name})
    add_dependencies(test_runner stand_in_${name})
  endforeach()
  target_link_libraries(stand_in_hiprtc PRIVATE tilebook::runner)

  # Kernels call the model that is in the program, so the runtime must use that one too, and not a copy.
  target_include_directories(stand_in_amdhip64 PRIVATE $<TARGET_PROPERTY:tilebook_model,INCLUDE_DIRECTORIES>)
  foreach(program tuner test_runner)
    target_link_options(${program} PRIVATE LINKER:--dynamic-list=${CMAKE_CURRENT_LIST_DIR}/stand_in/exports.list)
  endforeach()
endif()
