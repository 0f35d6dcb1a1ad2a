file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tpu-config ${sources})
target_link_libraries(tpu-config PRIVATE tpu_config)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS TPU_CONFIG_VERSION="${PROJECT_VERSION}")
set_target_properties(tpu-config PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
  UNITY_BUILD_BATCH_SIZE 0
  # Once installed, it must still find libraries that came from Homebrew or conda.
  INSTALL_RPATH_USE_LINK_PATH ON)

include(install.cmake)
