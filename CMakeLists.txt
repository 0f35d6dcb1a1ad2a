cmake_minimum_required(VERSION 3.22)
project(tpu-config VERSION 0.1.0 DESCRIPTION "Run setup and jobs on every worker of a Cloud TPU pod"
        LANGUAGES CXX)

option(TPU_CONFIG_WERROR "Treat compiler warnings as errors" OFF)
option(TPU_CONFIG_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BUILD_TESTING "Build the unit tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Designated initialisers leave out members that have a sound default.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # g++ 12 reports an overlap in every "text" + std::string.
endif()
if(TPU_CONFIG_WERROR)
  add_compile_options(-Werror)
endif()
if(TPU_CONFIG_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS filesystem program_options)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)

add_subdirectory(lib)
add_subdirectory(app)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
