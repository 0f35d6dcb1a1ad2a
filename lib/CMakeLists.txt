# Defaults, recipes and the workers' scripts are compiled in, so the binary needs no file beside it.
file(GLOB embedded_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}"
     "${PROJECT_SOURCE_DIR}/config/defaults.toml" "${PROJECT_SOURCE_DIR}/config/recipes/*.toml"
     "${CMAKE_CURRENT_SOURCE_DIR}/run/worker/*.sh")
set(EMBEDDED_ENTRIES "")
foreach(name IN LISTS embedded_files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${name}")
  file(READ "${PROJECT_SOURCE_DIR}/${name}" content)
  string(APPEND EMBEDDED_ENTRIES "{\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()
configure_file(base/embedded.cpp.in embedded.cpp @ONLY)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(tpu_config STATIC ${sources} "${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp")
target_include_directories(tpu_config PUBLIC .)
target_include_directories(tpu_config SYSTEM PRIVATE "${TOMLPLUSPLUS_INCLUDE_DIR}")
target_link_libraries(tpu_config
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  # yaml-cpp's target gained its namespace in 0.8.
  PRIVATE Boost::filesystem Boost::program_options Threads::Threads
          $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
